"""The last step of a beam search: one hypothesis for each text, and how sure each word is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

from rapidfuzz.distance import Levenshtein

from harken.search.base import Floats, Hypothesis, Search, State, Token, best_first
from harken.search.hotwords import Hotwords
from harken.text.scripts import WORD
from harken.text.units import Units

# Scores are overconfident, so they are divided by this before they become probabilities.
TEMPERATURE = 1.0
# The power of a unit's own probability, beside the share of the hypotheses that have its word.
UNIT_POWER = 0.25


@dataclass(frozen=True)
class Weighed(Generic[State]):
    search: Search[State]
    units: Units

    def start(self, hotwords: Hotwords | None = None) -> State:
        return self.search.start(hotwords)

    def advance(self, states: Sequence[State], frames: Sequence[Floats]) -> None:
        self.search.advance(states, frames)

    def partial(self, state: State) -> list[Token]:
        return self.search.partial(state)

    def finish(self, states: Sequence[State]) -> list[list[Hypothesis]]:
        return [weigh(n_best, self.units) for n_best in self.search.finish(states)]


def weigh(n_best: list[Hypothesis], units: Units) -> list[Hypothesis]:
    return n_best
