"""Units as the bytes that they spell.

Hotwords and word n-grams read these bytes, so it does not matter which of a word's many
sequences of units a search takes.
"""

import itertools
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from harken.search.base import Array
from harken.text.scripts import PUNCTUATION, WORD
from harken.text.units import SPECIAL_SYMBOLS, WORD_START, Units

_BYTES = np.arange(256)
LETTERS = np.select([_BYTES >= 0xE3, _BYTES >= 0xC0, _BYTES >= 0x80, _BYTES > 0x20], [3, 1, 0, 1])
"""What each byte counts as. A Chinese, Japanese or Korean character is worth three letters."""


def folded(text: str) -> str:
    """The same for any letter case, and with spaces for punctuation."""
    return PUNCTUATION.sub(" ", text.casefold().replace("\u2019", "'"))


def word_spans(spellings: Sequence[str]) -> list[tuple[str, int, int]]:
    """The words that some units spell, each with the range of the units that have its letters."""
    ends = list(itertools.accumulate(map(len, spellings)))
    return [
        (word[0], bisect_right(ends, word.start()), bisect_left(ends, word.end()) + 1)
        for word in WORD.finditer("".join(spellings))
    ]


class Spellings(NamedTuple):
    letters: Array
    """The bytes of all the units, in UTF-8."""
    starts: Array
    """Where each unit's begin, and then where the last one's end."""

    @classmethod
    def of(cls, units: Units) -> Self:
        special = len(SPECIAL_SYMBOLS)
        texts = [symbol.replace("\n", " ") for symbol in units.symbols[special:]]
        # No search appends the blank, so it stands for the space that ends a sentence.
        text = " " + "\n" * special + "\n".join([*texts, ""])
        if units.kind == "bytes":  # A part of a character passes through unchanged.
            text = text.encode("latin-1").decode(errors="surrogateescape")
        text = folded(text.replace(WORD_START, " "))
        data = np.frombuffer(text.encode(errors="surrogateescape"), np.uint8)
        stops = np.flatnonzero(data == ord("\n"))
        return cls(data[data != ord("\n")], np.append(0, stops - np.arange(len(stops))))
