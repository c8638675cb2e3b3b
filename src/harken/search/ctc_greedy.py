"""The best unit of each frame, with repeats merged and blanks dropped."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from harken.search.base import Floats, Hypothesis, Token, only_hypothesis
from harken.search.hotwords import Hotwords, refuse_hotwords
from harken.search.scorers import CtcScorer
from harken.text.units import BLANK


@dataclass
class GreedyState:
    tokens: list[Token] = field(default_factory=list)
    previous: int = BLANK
    frames: int = 0


@dataclass(frozen=True)
class CtcGreedy:
    scorer: CtcScorer

    def start(self, hotwords: Hotwords | None = None) -> GreedyState:
        refuse_hotwords(hotwords)
        return GreedyState()

    def advance(self, states: Sequence[GreedyState], frames: Sequence[Floats]) -> None:
        for state, log_probs in zip(states, self.scorer(frames), strict=True):
            for time, unit in enumerate(log_probs.argmax(axis=1).tolist()):
                if unit != BLANK:
                    probability = math.exp(log_probs[time, unit])
                    if unit != state.previous:
                        state.tokens.append(Token(unit, state.frames + time, probability))
                    elif probability > state.tokens[-1].probability:
                        state.tokens[-1] = state.tokens[-1]._replace(probability=probability)
                state.previous = unit
            state.frames += len(log_probs)

    def partial(self, state: GreedyState) -> list[Token]:
        return list(state.tokens)

    def finish(self, states: Sequence[GreedyState]) -> list[list[Hypothesis]]:
        return [only_hypothesis(state.tokens) for state in states]
