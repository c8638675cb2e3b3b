"""An n-gram model's words as a sorted table. A word's id is its place in it."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def spelt_out(words: Sequence[str]) -> bytes:
    return "".join(word + "\n" for word in words).encode()


class Vocabulary:
    def __init__(self, text: bytes, log_probs: NDArray[Any]) -> None:
        """`text` is UTF-8 with a line feed after each word. It is decoded only where it is read."""
        self._text = text
        self._starts = np.append(0, np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1)
        self.log_probs = log_probs
        """Of each word, without a history."""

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
