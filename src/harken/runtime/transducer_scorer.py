"""The transducer's predictor and joiner, on either back end."""

from collections.abc import Sequence

import numpy as np

from harken.runtime.backend import Backend
from harken.runtime.scorers import run_framewise
from harken.search.base import Floats
from harken.search.scorers import Prediction
from harken.text.units import BLANK


class TransducerGraphs:
    def __init__(self, backend: Backend, blank_penalty: float) -> None:
        self._backend, self._blank_penalty = backend, blank_penalty
        for graph in ("joiner_frames", "joiner"):
            backend.prepare(graph)
        empty = np.zeros(int(backend.spec.graphs["predictor"]["state"][1]), np.float32)
        (self.first,) = self.predict([Prediction(empty, empty)], [BLANK])

    def project(self, frames: Sequence[Floats]) -> list[Floats]:
        return run_framewise(self._backend, "joiner_frames", frames)

    def predict(self, histories: Sequence[Prediction], units: Sequence[int]) -> list[Prediction]:
        if not histories:
            return []
        states = np.array([history.state for history in histories])
        outputs, states = self._backend.run("predictor", np.array(units, np.int64), states)
        return list(map(Prediction, outputs, states, strict=True))

    def join(self, frames: Floats, predictions: Floats) -> Floats:
        (log_probs,) = self._backend.run("joiner", frames, predictions)
        if self._blank_penalty:
            log_probs[:, BLANK] -= self._blank_penalty
        return log_probs
