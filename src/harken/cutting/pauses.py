"""Pauses, found in the audio's own loudness: a model's spikes say little about a word's edges."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harken.audio import Samples
from harken.search.base import Floats

STEP_SECONDS = 0.01
PRE_EMPHASIS = 0.9
"""It takes out hum, and lifts the faint hiss with which words start and end."""
# A moment is quiet if it is within this share of the way, in decibels, from background to speech.
QUIET_SHARE = 0.3
AROUND_SECONDS = 3
SHALLOWEST_DB = 10
"""How far below the speech a pause is at least, so that steady sound has none."""
WIDEST_RANGE_DB = 55
"""Digital silence nearby must not make a room's own sound count as speech."""
SHORTEST_PAUSE_SECONDS = 0.15
"""The closure of a stop consonant is shorter."""
CLICK_SECONDS = 0.05
# The background on each side of a pause's middle is measured between these numbers of steps.
NEAR, FAR = 5, 30
SILENCE = 1e-10


class Pause(NamedTuple):
    start: float
    end: float
    change: float
    """Decibels between the background before its middle and after, as when the speaker changes."""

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
    background = np.maximum(background, speech - WIDEST_RANGE_DB)
    limits = np.minimum(background + QUIET_SHARE * (speech - background), speech - SHALLOWEST_DB)
    quiet = (rows <= limits[:, None]).ravel()[: len(levels)]
    edges = np.flatnonzero(np.diff(quiet, prepend=False, append=False)) * STEP_SECONDS
    runs: list[tuple[float, float]] = []
    for start, end in edges.reshape(-1, 2).tolist():
        if runs and start - runs[-1][1] <= CLICK_SECONDS:
            start = runs.pop()[0]
        runs.append((start, end))
    return [
        Pause(start, end, _change(levels, round((start + end) / 2 / STEP_SECONDS)))
        for start, end in runs
        if end - start >= SHORTEST_PAUSE_SECONDS
    ]


def _change(levels: Floats, middle: int) -> float:
    before = levels[max(middle - FAR, 0) : middle - NEAR].min()
    after = levels[middle + NEAR : middle + FAR].min()
    return float(abs(before - after))
