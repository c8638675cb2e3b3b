"""Decodes some speech before any client's, which compiles the search and shows what it costs."""

import time
from functools import cache
from pathlib import Path

import numpy as np

from harken.audio import Clip, Samples
from harken.runtime.recognizer import Recognizer

SPEECH = Path(__file__).parents[1] / "demo_corpus" / "dev-john.opus"
RATE, SECONDS, STREAMS = 16000, 4, 8
# A model that costs more than this gains too little from batches to be worth the wait.
HEAVY_COST = 0.1
# Real streams come in ragged batches, and their frames must be read and answered.
RAGGEDNESS, SOCKET_COST = 1.45, 0.002


def warm_up(recognizer: Recognizer, streams: int = 1) -> float:
    """The time taken for each second of audio."""
    audio = _speech().reshape(STREAMS, SECONDS * RATE)
    started = time.monotonic()
    opened = [recognizer.open_stream() for _ in range(streams)]
    for stream, samples in zip(opened, audio, strict=False):
        stream.accept(samples, RATE)
        stream.end()
    while recognizer.step(opened):
        for stream in opened:
            stream.partial_text()
    return (time.monotonic() - started) / (streams * SECONDS)


def first_cost(recognizer: Recognizer) -> float:
    """The share of a worker's time that one live stream is expected to take."""
    warm_up(recognizer)
    if (cost := warm_up(recognizer)) < HEAVY_COST:
        cost = min(cost, warm_up(recognizer, STREAMS))
    return RAGGEDNESS * cost + SOCKET_COST


@cache
def _speech() -> Samples:
    return np.resize(Clip(SPEECH, end=STREAMS * SECONDS).read(RATE), STREAMS * SECONDS * RATE)
