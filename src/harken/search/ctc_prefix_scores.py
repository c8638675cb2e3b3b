"""How likely CTC finds each way to go on, for the attention search (Watanabe et al. 2017)."""

import numpy as np
from numpy.typing import NDArray

from harken.compiling import kernel
from harken.search.base import Floats, Integers
from harken.search.ranking import log_add
from harken.text.units import BLANK, BOUNDARY

Doubles = NDArray[np.float64]
# Far below any real score, and yet differences between two of them are numbers.
IMPOSSIBLE = -1e10


class CtcPrefixScores:
    """For one utterance. It begins with the empty hypothesis."""

    def __init__(self, log_probs: Floats) -> None:
        self._log_probs = log_probs
        self._probs = np.exp(log_probs, dtype=np.float64)
        # (hypotheses, 1 + frames): the hypothesis is complete after that many frames ...
        self._after_blank = np.concatenate([[0], log_probs[:, BLANK].cumsum(dtype="f8")])[None]
        self._total = self._after_blank  # ... with a blank last, and with anything last.
        self._last = np.array([BLANK])

    def next_scores(self) -> Doubles:
        """(hypotheses, units): that the text starts with each plus a unit, or ends after it."""
        # A sum over the frame at which the new unit starts: for all units, one matrix product.
        peak = self._total[:, :-1].max(axis=1, keepdims=True)
        sums = np.exp(self._total[:, :-1] - peak) @ self._probs
        repeats = np.exp(self._after_blank[:, :-1] - peak) * self._probs[:, self._last].T
        sums[np.arange(len(sums)), self._last] = repeats.sum(axis=1)
        scores: Doubles = np.log(np.maximum(sums, np.finfo(np.float64).tiny)) + peak
        scores[:, BOUNDARY] = self._total[:, -1]
        return scores

    def extend(self, parents: Integers, units: Integers) -> None:
        repeats = (units == self._last[parents])[:, None]
        ready = np.where(repeats, self._after_blank[parents], self._total[parents])
        self._after_blank, self._total = _forward(self._log_probs, ready, units)
        self._last = units


@kernel(log_add, allocates=True)
def _forward(log_probs: Floats, ready: Doubles, units: Integers) -> tuple[Doubles, Doubles]:
    after_blank, total = np.full(ready.shape, IMPOSSIBLE), np.full(ready.shape, IMPOSSIBLE)
    for row, unit in enumerate(units):
        after_label = IMPOSSIBLE
        for time in range(len(log_probs)):
            after_label = log_add(after_label, ready[row, time]) + log_probs[time, unit]
            after_blank[row, time + 1] = total[row, time] + log_probs[time, BLANK]
            total[row, time + 1] = log_add(after_label, after_blank[row, time + 1])
    return after_blank, total
