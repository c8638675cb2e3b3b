"""Rescores a search's final hypotheses with a second language model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from harken.search.base import Floats, Hypothesis, Search, Token, best_first
from harken.search.fusion import Fusion
from harken.search.hotwords import Hotwords


class SecondLmState[State](NamedTuple):
    first: State
    fusion: Fusion


@dataclass(frozen=True)
class SecondLm[State]:
    first: Search[State]
    fusion: Fusion
    share: float
    """It takes over this much of the first model's weight, so the insertion bonus still fits."""

    def start(self, hotwords: Hotwords | None = None) -> SecondLmState[State]:
        return SecondLmState(self.first.start(hotwords), self.fusion.favouring(hotwords))

    def advance(self, states: Sequence[SecondLmState[State]], frames: Sequence[Floats]) -> None:
        self.first.advance([state.first for state in states], frames)

    def partial(self, state: SecondLmState[State]) -> list[Token]:
        return self.first.partial(state.first)

    def finish(self, states: Sequence[SecondLmState[State]]) -> list[list[Hypothesis]]:
        n_bests = self.first.finish([state.first for state in states])
        return [self._rescored(s.fusion, n_best) for s, n_best in zip(states, n_bests, strict=True)]

    def _rescored(self, fusion: Fusion, n_best: list[Hypothesis]) -> list[Hypothesis]:
        scores = fusion.score_sentences([hypothesis.units for hypothesis in n_best]).tolist()
        changes = [self.share * (new - old.fused) for old, new in zip(n_best, scores, strict=True)]
        return best_first(
            Hypothesis(tokens, score + change, fused + change)
            for (tokens, score, fused), change in zip(n_best, changes, strict=True)
        )
