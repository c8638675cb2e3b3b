"""A new search, for `runtime/`: the one unit that the head of bag_head.py is surest of."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harken.runtime.backend import Backend
from harken.runtime.scorers import run_framewise
from harken.runtime.search_options import SearchOptions
from harken.search.base import Floats, Hypothesis, Token, only_hypothesis
from harken.search.hotwords import Hotwords, refuse_hotwords
from harken.text.units import SPECIAL_SYMBOLS


@dataclass
class Spotted:
    best: Token | None = None
    frames: int = 0


class Spotting:
    def __init__(self, backend: Backend, options: SearchOptions) -> None:
        backend.prepare("bag")
        self._backend = backend

    def start(self, hotwords: Hotwords | None = None) -> Spotted:
        refuse_hotwords(hotwords)
        return Spotted()

    def advance(self, states: Sequence[Spotted], frames: Sequence[Floats]) -> None:
        for state, rows in zip(states, run_framewise(self._backend, "bag", frames), strict=True):
            words = rows[:, len(SPECIAL_SYMBOLS) :]
            time, word = map(int, np.unravel_index(words.argmax(), words.shape))
            token = Token(len(SPECIAL_SYMBOLS) + word, state.frames + time, float(words.max()))
            if state.best is None or token.probability > state.best.probability:
                state.best = token
            state.frames += len(rows)

    def partial(self, state: Spotted) -> list[Token]:
        return [state.best] if state.best else []

    def finish(self, states: Sequence[Spotted]) -> list[list[Hypothesis]]:
        return [only_hypothesis(self.partial(state)) for state in states]
