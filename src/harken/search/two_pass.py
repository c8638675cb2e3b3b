"""U2's two passes: a streaming search gives partial text, and a second pass the final text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from harken.search.base import Floats, Hypothesis, Search, Token, best_first
from harken.search.hotwords import Hotwords
from harken.search.scorers import Rescorer


@dataclass
class TwoPassState[State]:
    first: State
    frames: list[Floats]
    hotwords: Hotwords | None


@dataclass(frozen=True)
class _FirstPass[State]:
    """Gives the partial text, and keeps the frames for the second pass."""

    first: Search[State]

    def advance(self, states: Sequence[TwoPassState[State]], frames: Sequence[Floats]) -> None:
        self.first.advance([state.first for state in states], frames)
        for state, new in zip(states, frames, strict=True):
            state.frames.append(new.copy())  # A view would keep its whole batch alive.

    def partial(self, state: TwoPassState[State]) -> list[Token]:
        return self.first.partial(state.first)


@dataclass(frozen=True)
class TwoPass[State](_FirstPass[State]):
    """The second pass searches anew, so only it takes the hotwords."""

    second: Callable[[Sequence[Floats], Sequence[Hotwords | None]], list[list[Hypothesis]]]

    def start(self, hotwords: Hotwords | None = None) -> TwoPassState[State]:
        return TwoPassState(self.first.start(), [], hotwords)

    def finish(self, states: Sequence[TwoPassState[State]]) -> list[list[Hypothesis]]:
        frames = [np.concatenate(state.frames) for state in states]
        return self.second(frames, [state.hotwords for state in states])


@dataclass(frozen=True)
class Rescoring[State](_FirstPass[State]):
    """Chooses among the first pass's hypotheses with the attention decoders."""

    rescorer: Rescorer
    first_pass_weight: float
    most: int
    """So many hypotheses are rescored."""

    def start(self, hotwords: Hotwords | None = None) -> TwoPassState[State]:
        return TwoPassState(self.first.start(hotwords), [], hotwords)

    def finish(self, states: Sequence[TwoPassState[State]]) -> list[list[Hypothesis]]:
        finals = self.first.finish([state.first for state in states])
        n_bests = [n_best[: self.most] for n_best in finals]
        if doubtful := [row for row, n_best in enumerate(n_bests) if len(n_best) > 1]:
            frames = [np.concatenate(states[row].frames) for row in doubtful]
            scores = self.rescorer(frames, [[h.units for h in n_bests[row]] for row in doubtful])
            for row, second_pass in zip(doubtful, scores, strict=True):
                n_bests[row] = best_first(
                    map(self._mixed, n_bests[row], second_pass.tolist(), strict=False)
                )
        return n_bests

    def _mixed(self, first: Hypothesis, second_pass: float) -> Hypothesis:
        """The passes are averaged, so language models and hotwords weigh as much as before."""
        weight = self.first_pass_weight
        heard = (second_pass + weight * (first.score - first.fused)) / (1 + weight)
        return first._replace(score=heard + first.fused)
