"""What a stream or a file gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from harken.search.base import Token
from harken.text.scripts import WORD
from harken.text.units import Units


@dataclass(frozen=True)
class Word:
    word: str
    start: float
    """In seconds: the frame in which the word's first unit came out."""
    end: float
    confidence: float
    """The probability of its least likely unit."""


@dataclass(frozen=True)
class Result:
    text: str
    duration: float
    """Seconds of audio received."""
    final: bool
    tokens: Sequence[Token] = field(repr=False)
    _units: Units = field(repr=False, compare=False)
    _frame_seconds: float = field(repr=False)

    @cached_property
    def words(self) -> list[Word]:
        spellings = self._units.spellings(token.unit for token in self.tokens)
        owners = [t for t, spelling in zip(self.tokens, spellings, strict=True) for _ in spelling]
        words = []
        for match in WORD.finditer("".join(spellings)):
            tokens = owners[match.start() : match.end()]
            # A last word can come out in the silence that follows the audio.
            start = min(tokens[0].frame * self._frame_seconds, self.duration - self._frame_seconds)
            end = min((tokens[-1].frame + 1) * self._frame_seconds, self.duration)
            confidence = min(token.probability for token in tokens)
            words.append(Word(match[0], round(start, 3), round(end, 3), round(confidence, 4)))
        return words
