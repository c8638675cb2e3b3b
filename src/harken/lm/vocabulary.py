"""An n-gram model's words as a sorted table. A word's id is its place in it.

The words that start with the same bytes are a range of ids, which a search narrows as it spells.
"""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

Spellings = tuple[NDArray[np.uint8], NDArray[np.int64], NDArray[np.float64]]
"""UTF-8 with a line feed after each word; where each word starts, and where the last ends; and the
running sum of the words' probabilities without a history, from 0."""
WORD_END = ord("\n")


class Vocabulary:
    def __init__(self, text: bytes, log_probs: NDArray[Any]) -> None:
        self._text = text
        letters = np.frombuffer(text, np.uint8)
        self._starts = np.append(0, np.flatnonzero(letters == WORD_END) + 1)
        self.log_probs = log_probs
        """Of each word, without a history."""
        self.tables: Spellings = (letters, self._starts, np.append(0, np.exp(log_probs).cumsum()))

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, index: int) -> str:
        return self._text[self._starts[index] : self._starts[index + 1] - 1].decode()

    def __iter__(self) -> Iterator[str]:
        return iter(self._text.decode().split("\n")[:-1])

    def __contains__(self, word: str) -> bool:
        return self.find(word) >= 0

    def find(self, word: str) -> int:
        """Its id, or -1."""
        index = bisect_left(self, word)
        return index if index < len(self) and self[index] == word else -1

    def starting_with(self, prefix: str) -> range:
        return range(bisect_left(self, prefix), bisect_left(self, prefix + "\U0010ffff"))


@numba.njit(cache=True, nogil=True)
def narrow(tables: Spellings, low: int, high: int, depth: int, byte: int) -> tuple[int, int]:
    """Of the words from `low` to before `high`, which share their first `depth` bytes, those that
    go on with `byte`. Start with (0, len(vocabulary), 0). None is left where the two are equal."""
    letters, starts, _ = tables
    first = low
    for bound in range(byte, byte + 2):
        first, end = low, high
        while low < end:
            middle = (low + end) >> 1
            letter = letters[starts[middle] + depth]
            if letter < bound or letter == WORD_END:
                low = middle + 1
            else:
                end = middle
    return first, low


@numba.njit(cache=True, nogil=True)
def whole_word(tables: Spellings, low: int, high: int, depth: int) -> int:
    """The id of the word in such a range that ends after `depth` bytes, or -1."""
    return low if low < high and tables[1][low + 1] - tables[1][low] == depth + 1 else -1


@numba.njit(cache=True, nogil=True)
def look_ahead(tables: Spellings, low: int, high: int) -> float:
    """The log-probability, without a history, that a word is one of such a range."""
    return float(np.log(max(tables[2][high] - tables[2][low], 1e-15)))
