"""An n-gram model as plain arrays, one level for each order, while it is built or converted."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

START, END, UNKNOWN = MARKERS = ("<s>", "</s>", "<unk>")
MAX_ORDER = 12
MAX_NGRAMS = 2**31 - 1

Indices = NDArray[np.int32]
Values = NDArray[np.float32]
Mask = NDArray[np.bool_]


@dataclass
class Level:
    """The n-grams of one order, sorted by context and then word.

    The level below has each one's context (all but its last word) and suffix (all but its first).
    Below the words themselves there is only the empty n-gram, at 0.
    """

    contexts: Indices
    words: Indices
    suffixes: Indices

    @classmethod
    def of_words(cls, count: int) -> Level:
        empty = np.zeros(count, np.int32)
        return cls(empty, np.arange(count, dtype=np.int32), empty)

    def __len__(self) -> int:
        return len(self.words)


@dataclass
class BackoffModel:
    """Weights are natural logarithms, in an array for each level."""

    words: list[str]
    """Sorted, with the markers among them."""
    levels: list[Level]
    log_probs: list[Values]
    backoffs: list[Values]


def pair_keys(contexts: NDArray[Any], words: NDArray[Any]) -> NDArray[np.int64]:
    """Numbers that sort as a level does."""
    keys: NDArray[np.int64] = contexts.astype(np.int64) << 32 | words
    return keys


def sort_words(words: list[str]) -> tuple[list[str], Indices]:
    """Also returns each word's new place. Python's order is that of the UTF-8 bytes."""
    order = sorted(range(len(words)), key=words.__getitem__)
    places = np.empty(len(words), np.int32)
    places[order] = np.arange(len(words))
    return [words[index] for index in order], places
