"""What a stream or a file gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from harken.runtime.words import Word, words_of
from harken.search.base import Token
from harken.text.units import Units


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
        return words_of(self.tokens, self._units, self._frame_seconds, self.duration)
