"""What a load test found, and the search for the most streams that keep a bound."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

PERCENTILES = (50, 95, 99)
# A search stops when it knows the answer to within this share.
PRECISION = 0.05


@dataclass
class Outcome:
    streams: int
    seconds: float
    audio_seconds: float = 0.0
    """Played in those seconds, in which all the streams were to play."""
    utterances: int = 0
    refused: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    partial: list[float] = field(default_factory=list)
    final: list[float] = field(default_factory=list)
    lateness: list[float] = field(default_factory=list)
    """Of the last packet before each reply: the tester's own share of the latency."""

    def holds(self, bound_ms: float) -> bool:
        worst = max(np.percentile(times or [0], 95) for times in (self.partial, self.final))
        return not (self.refused or self.failures) and bool(1000 * worst <= bound_ms)

    def figures(self) -> dict[str, Any]:
        held = round(self.audio_seconds / self.seconds, 1)
        counts = {"utterances": self.utterances, "refused": self.refused}
        times = {"partial_ms": self.partial, "final_ms": self.final, "tester_ms": self.lateness}
        figures = {"streams": self.streams, "held": held, **counts, "failed": self.failures.total()}
        return figures | {name: _percentiles(values) for name, values in times.items()}


def most_streams(holds: Callable[[int], bool], first: int) -> int:
    """By doubling, and then by halving the gap."""
    good, bad = 0, first
    while holds(bad):
        good, bad = bad, 2 * bad
    while bad - good > max(PRECISION * good, 1):
        middle = (good + bad) // 2
        good, bad = (middle, bad) if holds(middle) else (good, middle)
    return good


def _percentiles(seconds: Sequence[float]) -> dict[str, float] | None:
    if not seconds:
        return None
    return {f"p{p}": round(1000 * float(np.percentile(seconds, p)), 1) for p in PERCENTILES}
