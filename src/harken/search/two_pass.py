"""U2's two passes: a streaming search gives partial text, and a second pass the final text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol

import numpy as np

from harken.search.base import Floats, Hypothesis, Search, State, Token
from harken.search.hotwords import Hotwords
from harken.search.scorers import Rescorer


class NBestSearch(Search[State], Protocol[State]):
    def n_best(self, state: State) -> list[Hypothesis]: ...


@dataclass
class TwoPassState(Generic[State]):
    first: State
    frames: list[Floats]


@dataclass(frozen=True)
class TwoPass(Generic[State]):
    first: Search[State]
    second: Callable[[Sequence[State], Sequence[Floats]], list[list[Hypothesis]]]
    """From the first pass's states and all the frames to the final tokens."""

    def start(self, hotwords: Hotwords | None = None) -> TwoPassState[State]:
        return TwoPassState(self.first.start(hotwords), [])

    def advance(self, states: Sequence[TwoPassState[State]], frames: Sequence[Floats]) -> None:
        self.first.advance([state.first for state in states], frames)
        for state, new in zip(states, frames, strict=True):
            state.frames.append(new.copy())  # A view would keep its whole batch alive.

    def partial(self, state: TwoPassState[State]) -> list[Token]:
        return self.first.partial(state.first)

    def finish(self, states: Sequence[TwoPassState[State]]) -> list[list[Hypothesis]]:
        frames = [np.concatenate(state.frames) for state in states]
        return self.second([state.first for state in states], frames)


def rescoring(
    first: NBestSearch[State], rescorer: Rescorer, first_pass_weight: float
) -> TwoPass[State]:
    """Choose among the first pass's hypotheses with the attention decoders."""

    def choose(states: Sequence[State], frames: Sequence[Floats]) -> list[list[Hypothesis]]:
        n_bests = [first.n_best(state) for state in states]
        if doubtful := [row for row, n_best in enumerate(n_bests) if len(n_best) > 1]:
            sentences = [[[t.unit for t in h.tokens] for h in n_bests[row]] for row in doubtful]
            scores = rescorer([frames[row] for row in doubtful], sentences)
            for row, second_pass in zip(doubtful, scores, strict=True):
                first_pass = np.array([hypothesis.score for hypothesis in n_bests[row]])
                totals = (second_pass + first_pass_weight * first_pass).tolist()
                rescored = [
                    Hypothesis(h.tokens, s) for h, s in zip(n_bests[row], totals, strict=True)
                ]
                n_bests[row] = sorted(rescored, key=lambda h: -h.score)
        return n_bests

    return TwoPass(first, choose)
