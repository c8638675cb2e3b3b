"""What a stream or a file gives."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from harken.runtime.words import Word
from harken.search.base import Token
from harken.text.scripts import is_unspaced

WIDE_PUNCTUATION = "\u3001\u3002\uff01\uff0c\uff1a\uff1b\uff1f"


class Alternative(NamedTuple):
    text: str
    score: float
    """The search's own. It ranks the texts of one segment, and is no probability."""


@dataclass(frozen=True)
class Segment:
    """What was said between two endpoints. Times are seconds from the start of the stream."""

    start: float
    """Of its first word."""
    end: float
    text: str
    words: list[Word]
    final: bool
    alternatives: list[Alternative]
    """Up to `n_best` texts, best first, once it is final."""
    span: tuple[float, float]
    """The audio that it was decoded from, with the pauses round its words."""
    tokens: Sequence[Token] = field(repr=False)
    """The first model's. Their frames count from the start of the stream."""


@dataclass(frozen=True)
class Result:
    segments: list[Segment]
    """Only the last can be partial."""
    duration: float
    """Seconds of audio received."""
    final: bool

    @cached_property
    def text(self) -> str:
        return join_texts(segment.text for segment in self.segments)

    @cached_property
    def words(self) -> list[Word]:
        return [word for segment in self.segments for word in segment.words]

    @cached_property
    def tokens(self) -> list[Token]:
        return [token for segment in self.segments for token in segment.tokens]


def join_texts(texts: Iterable[str]) -> str:
    """With spaces, except between Chinese or Japanese characters."""
    parts: list[str] = []
    for text in filter(None, texts):
        wide = parts and (is_unspaced(parts[-1][-1]) or parts[-1][-1] in WIDE_PUNCTUATION)
        parts.append(text if not parts or (wide and is_unspaced(text)) else f" {text}")
    return "".join(parts)


def word_places(segment: Segment) -> list[tuple[int, int]]:
    """Where each word starts and ends in the segment's text."""
    places, end = [], 0
    for word in segment.words:
        start = segment.text.index(word.word, end)
        places.append((start, end := start + len(word.word)))
    return places
