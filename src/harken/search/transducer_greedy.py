"""Greedy transducer search by label looping: each round finds every stream's next label."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from harken.search.base import Floats, Hypothesis, Token, only_hypothesis
from harken.search.hotwords import Hotwords, refuse_hotwords
from harken.search.scorers import Prediction, TransducerScorer
from harken.text.units import BLANK

# Frames that are scored at once on the guess that they are all blank.
RUN_FRAMES = 8


@dataclass
class GreedyState:
    prediction: Prediction
    tokens: list[Token] = field(default_factory=list)
    frame: int = 0
    symbols: int = 0
    """How many labels that frame has given."""


@dataclass(frozen=True)
class TransducerGreedy:
    scorer: TransducerScorer
    max_symbols: int

    def start(self, hotwords: Hotwords | None = None) -> GreedyState:
        refuse_hotwords(hotwords)
        return GreedyState(self.scorer.first)

    def advance(self, states: Sequence[GreedyState], frames: Sequence[Floats]) -> None:
        waiting = list(zip(states, self.scorer.project(frames), strict=True))
        while waiting := [(state, rest) for state, rest in waiting if len(rest)]:
            runs = [rest[:RUN_FRAMES] for _, rest in waiting]
            predictions = np.array([state.prediction.output for state, _ in waiting])
            predictions = predictions.repeat([len(run) for run in runs], axis=0)
            log_probs = self.scorer.join(np.concatenate(runs), predictions)
            best, row, emitters = log_probs.argmax(axis=1).tolist(), 0, []
            for index, ((state, rest), run) in enumerate(zip(waiting, runs, strict=True)):
                passed = next((t for t in range(len(run)) if best[row + t] != BLANK), len(run))
                if passed:
                    state.symbols = 0
                if passed < len(run):
                    unit = best[row + passed]
                    probability = math.exp(log_probs[row + passed, unit])
                    state.tokens.append(Token(unit, state.frame + passed, probability))
                    emitters.append(state)
                    state.symbols += 1
                    if state.symbols == self.max_symbols:
                        passed, state.symbols = passed + 1, 0
                state.frame += passed
                waiting[index], row = (state, rest[passed:]), row + len(run)
            histories = [state.prediction for state in emitters]
            updated = self.scorer.predict(histories, [state.tokens[-1].unit for state in emitters])
            for state, prediction in zip(emitters, updated, strict=True):
                state.prediction = prediction

    def partial(self, state: GreedyState) -> list[Token]:
        return list(state.tokens)

    def finish(self, states: Sequence[GreedyState]) -> list[list[Hypothesis]]:
        return [only_hypothesis(state.tokens) for state in states]
