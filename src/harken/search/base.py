"""What every search offers."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from harken.search.hotwords import Hotwords

Array = NDArray[Any]
Floats = NDArray[np.float32]
Integers = NDArray[np.int64]


class Token(NamedTuple):
    unit: int
    frame: int
    """Where it came out, counted from the start of the search."""
    probability: float
    """In the best final hypothesis, it is the confidence."""


as_token: Callable[[tuple[int, int, float]], Token] = partial(tuple.__new__, Token)
"""`Token._make`, without a call of Python code for each of many tokens."""


class Hypothesis(NamedTuple):
    tokens: list[Token]
    score: float
    """A log-probability, with what language models and hotwords add."""
    fused: float = 0.0
    """What they add."""

    @property
    def units(self) -> list[int]:
        return [token.unit for token in self.tokens]


def best_first(hypotheses: Iterable[Hypothesis]) -> list[Hypothesis]:
    return sorted(hypotheses, key=lambda hypothesis: -hypothesis.score)


def only_hypothesis(tokens: list[Token]) -> list[Hypothesis]:
    """The n-best list of a greedy search."""
    return [Hypothesis(tokens, float(np.log([token.probability for token in tokens]).sum()))]


class Search[State](Protocol):
    """A search holds only settings. What changes is in one state per stream."""

    def start(self, hotwords: Hotwords | None = None) -> State:
        """A stream's own hotwords take the place of the search's. A greedy one refuses them."""

    def advance(self, states: Sequence[State], frames: Sequence[Floats]) -> None:
        """Take each stream's next encoder frames, (time, width), as one batch."""

    def partial(self, state: State) -> list[Token]:
        """The best tokens so far, which later frames may change."""

    def finish(self, states: Sequence[State]) -> list[list[Hypothesis]]:
        """Each stream's final hypotheses, after any second pass: at least one, best first."""


def pad_rows[Scalar: np.generic](rows: Sequence[NDArray[Scalar]]) -> NDArray[Scalar]:
    """Stack arrays that differ along their first axis, with zeros after the shorter ones."""
    padded = np.zeros((len(rows), max(map(len, rows)), *rows[0].shape[1:]), rows[0].dtype)
    for index, row in enumerate(rows):
        padded[index, : len(row)] = row
    return padded
