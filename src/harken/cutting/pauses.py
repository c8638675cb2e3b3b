"""Pauses, found in the audio's own loudness: a model's spikes say little about a word's edges."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harken.audio import Samples
from harken.search.base import Floats

STEP_SECONDS = 0.01
PRE_EMPHASIS = 0.9
"""It takes out hum, and lifts the faint hiss with which words start and end."""
# A moment is quiet if it is this far, in decibels, from the background around it to the speech.
QUIET_SHARE = 0.4
AROUND_SECONDS = 3
SHORTEST_PAUSE_SECONDS = 0.15
"""The closure of a stop consonant is shorter."""
CLICK_SECONDS = 0.05
SILENCE = 1e-10


class Pause(NamedTuple):
    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2


class LevelMeter:
    """The power of each 10 ms of audio that arrives in blocks."""

    def __init__(self, rate: int) -> None:
        self._rate, self._samples = rate, 0
        self._rest = np.zeros(1, np.float32)
        self._powers: list[Floats] = []
        self._steps = 0

    @property
    def seconds(self) -> float:
        return self._samples / self._rate

    def add(self, samples: Samples) -> None:
        audio = np.concatenate([self._rest, samples])
        self._samples += len(samples)
        # A step is not a whole number of samples at 22,050 Hz.
        steps = np.arange(self._steps, int(self.seconds / STEP_SECONDS) + 1)
        edges = np.round(steps * STEP_SECONDS * self._rate).astype(np.int64)
        edges -= edges[0]
        squares = np.square(audio[1:] - PRE_EMPHASIS * audio[:-1])[: edges[-1]]
        self._powers.append((np.add.reduceat(squares, edges[:-1]) / np.diff(edges)).astype("f4"))
        self._rest, self._steps = audio[edges[-1] :], int(steps[-1])

    def powers(self) -> Floats:
        return np.concatenate(self._powers)


def find_pauses(powers: Floats) -> list[Pause]:
    second = round(1 / STEP_SECONDS)
    smooth = np.convolve(powers, np.ones(3, np.float32) / 3, "same")
    levels = 10 * np.log10(smooth + SILENCE)
    rows = np.pad(levels, (0, -len(levels) % second), "edge").reshape(-1, second)

    def around(values: Floats) -> Floats:
        return sliding_window_view(np.pad(values, AROUND_SECONDS, "edge"), 2 * AROUND_SECONDS + 1)

    background = around(np.percentile(rows, 10, axis=1)).min(axis=1)
    speech = around(rows.max(axis=1)).max(axis=1)
    limits = background + QUIET_SHARE * (speech - background)
    quiet = (rows <= limits[:, None]).ravel()[: len(levels)]
    edges = np.flatnonzero(np.diff(quiet, prepend=False, append=False)) * STEP_SECONDS
    pauses: list[Pause] = []
    for start, end in edges.reshape(-1, 2).tolist():
        if pauses and start - pauses[-1].end <= CLICK_SECONDS:
            start = pauses.pop().start
        pauses.append(Pause(start, end))
    return [pause for pause in pauses if pause.seconds >= SHORTEST_PAUSE_SECONDS]
