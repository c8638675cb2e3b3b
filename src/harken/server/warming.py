"""Decodes some speech before any client's, which compiles the search and shows what it costs."""

import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harken.audio import Clip, Samples
from harken.runtime.recognizer import Recognizer
from harken.runtime.stream import Stream

SPEECH = Path(__file__).parents[1] / "demo_corpus" / "dev-john.opus"
RATE, SECONDS, STREAMS = 16000, 4, 8
# A model that costs more than this gains too little from batches to be worth the wait.
HEAVY_COST = 0.1
# Real streams come in ragged batches, and their frames must be read and answered.
RAGGEDNESS, SOCKET_COST = 1.45, 0.002


class Cost(NamedTuple):
    """The time taken for each second of audio."""

    whole: float
    at_close: float = 0.0
    """The part that is spent only when the audio's segment closes."""


def warm_up(recognizer: Recognizer, streams: int = 1) -> Cost:
    audio = _speech().reshape(STREAMS, SECONDS * RATE)
    started = time.monotonic()
    opened = [recognizer.open_stream() for _ in range(streams)]
    for stream, samples in zip(opened, audio, strict=False):
        stream.accept(samples, RATE)
    _drain(recognizer, opened)
    closing, open_seconds = time.monotonic(), sum(stream.open_seconds for stream in opened)
    for stream in opened:
        stream.end()
    _drain(recognizer, opened)
    now = time.monotonic()
    return Cost((now - started) / (streams * SECONDS), (now - closing) / max(open_seconds, 1))


def first_cost(recognizer: Recognizer) -> Cost:
    """The share of a worker's time that one live stream is expected to take."""
    warm_up(recognizer)
    if (cost := warm_up(recognizer)).whole < HEAVY_COST:
        cost = min(cost, warm_up(recognizer, STREAMS))
    return cost._replace(whole=RAGGEDNESS * cost.whole + SOCKET_COST)


def _drain(recognizer: Recognizer, streams: list[Stream]) -> None:
    while recognizer.step(streams):
        for stream in streams:
            stream.partial_text()


@cache
def _speech() -> Samples:
    return np.resize(Clip(SPEECH, end=STREAMS * SECONDS).read(RATE), STREAMS * SECONDS * RATE)
