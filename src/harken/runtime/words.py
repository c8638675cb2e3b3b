"""From a search's tokens to words, with their times and confidence."""

from collections.abc import Sequence
from dataclasses import dataclass

from harken.search.base import Token
from harken.text.scripts import WORD
from harken.text.units import Units


@dataclass(frozen=True)
class Word:
    word: str
    start: float
    """In seconds."""
    end: float
    confidence: float
    """From 0 to 1."""


def words_of(
    tokens: Sequence[Token], units: Units, frame_seconds: float, latest: float, earliest: float = 0
) -> list[Word]:
    """No word starts before `earliest` or ends after `latest`, in seconds."""
    spellings = units.spellings(token.unit for token in tokens)
    owners = [t for t, spelling in zip(tokens, spellings, strict=True) for _ in spelling]
    words = []
    for match in WORD.finditer("".join(spellings)):
        own = owners[match.start() : match.end()]
        # A last word can come out in the silence that follows the audio.
        start = max(min(own[0].frame * frame_seconds, latest - frame_seconds), earliest)
        end = min((own[-1].frame + 1) * frame_seconds, latest)
        confidence = min(token.probability for token in own)
        words.append(Word(match[0], round(start, 3), round(end, 3), round(confidence, 4)))
    return words
