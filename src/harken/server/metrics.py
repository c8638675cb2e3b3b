"""What Prometheus reads."""

import os

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""The variable that makes prometheus_client add up the figures of several processes."""
DELAYS = (0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 1, 2.5, 10)


class Metrics:
    def __init__(self) -> None:
        self._registry = own = CollectorRegistry()

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"harken_{name}", meaning, registry=own, multiprocess_mode="livesum")

        def counter(name: str, meaning: str, label: str) -> Counter:
            return Counter(f"harken_{name}", meaning, [label], registry=own)

        def histogram(name: str, meaning: str, buckets: tuple[float, ...]) -> Histogram:
            return Histogram(f"harken_{name}", meaning, registry=own, buckets=buckets)

        self.streams = gauge("streams", "Open WebSocket streams")
        self.uploads = gauge("uploads", "Uploads being received or decoded")
        self.capacity = gauge("capacity_streams", "Live streams that fit, at the measured cost")
        self.load = gauge("load", "Share of the time spent on live audio, summed over workers")
        self.requests = counter("requests", "Streams and uploads that were taken", "kind")
        self.refusals = counter("refusals", "Refused or failed streams and requests", "code")
        self.audio = counter("audio_seconds", "Audio decoded", "kind")
        self.busy = counter("busy_seconds", "Time spent decoding", "kind")
        self.delay = histogram("chunk_delay_seconds", "From a live chunk to its text", DELAYS)
        self.final = histogram("final_delay_seconds", "From a stream's end to its text", DELAYS)
        self.batch = histogram("batch_streams", "Live streams in a step", (1, 2, 4, 8, 16, 32, 64))

    def text(self) -> bytes:
        if SHARED_FOLDER not in os.environ:
            return generate_latest(self._registry)
        MultiProcessCollector(everyones := CollectorRegistry())  # type: ignore[no-untyped-call]
        return generate_latest(everyones)
