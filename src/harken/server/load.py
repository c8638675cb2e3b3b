"""What a live stream costs, as measured, and so how many a worker can hold."""

import math
import threading
import time
from collections.abc import Callable

MEMORY_SECONDS = 5.0
# An idle worker goes by the cost that it measured as it started. That counts as much as this
# load would, and less and less up to the second figure.
FIRST_COST_WEIGHT, TRUSTED_LOAD = 0.15, 0.5
# A cost below the first one is believed only as a mean over about so many seconds of a full load,
# in which the first one counts as the second figure.
SETTLING_SECONDS, FIRST_COST_SECONDS = 60.0, 8.0


class Load:
    """A load is a share of the time. A cost is the load of one stream that comes in real time."""

    def __init__(self, first_cost: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._first_cost, self._clock = first_cost, clock
        self._lock = threading.Lock()
        self._busy = self._audio = 0.0
        self._settled_busy = FIRST_COST_SECONDS
        self._settled_audio = FIRST_COST_SECONDS / first_cost
        self._at = clock()

    def record(self, busy_seconds: float, audio_seconds: float, owed_seconds: float = 0.0) -> None:
        """`owed_seconds` is work that was put off or, if negative, was counted when it was.

        Without it, new streams would seem cheap until they are first rescored, up to 30 s later.
        """
        with self._lock:
            kept = self._kept()
            self._busy = kept * self._busy + busy_seconds / MEMORY_SECONDS
            self._audio = kept * self._audio + audio_seconds / MEMORY_SECONDS
            self._at = self._clock()
            kept = math.exp(-audio_seconds * self._first_cost / SETTLING_SECONDS)
            self._settled_busy = kept * self._settled_busy + busy_seconds + owed_seconds
            self._settled_audio = kept * self._settled_audio + audio_seconds

    @property
    def busy(self) -> float:
        return self._kept() * self._busy

    @property
    def cost(self) -> float:
        kept = self._kept()
        busy, audio = kept * self._busy, kept * self._audio
        weight = FIRST_COST_WEIGHT * max(1 - busy / TRUSTED_LOAD, 1e-3)
        recent = (busy + weight) / (audio + weight / self._first_cost)
        return max(recent, min(self._first_cost, self._settled_busy / self._settled_audio))

    def _kept(self) -> float:
        return math.exp(min(self._at - self._clock(), 0) / MEMORY_SECONDS)
