"""Pauses, found in the audio's own loudness: a model's spikes say little about a word's edges."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harken.audio import Samples
from harken.search.base import Array, Floats

STEP_SECONDS = 0.01
PRE_EMPHASIS = 0.9
# In decibels: a moment is quiet within this share of the way from the background up to the faint
# parts of speech, which are this far below its peaks, and always within the background's flutter.
QUIET_SHARE, FAINT_DB, FLUTTER_DB = 0.41, 15, 3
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
    """The power of each 10 ms of audio that arrives in blocks, as (steps, 2).

    One column is of the plain signal, where vowels stand out of noise. The other is pre-emphasised,
    for the faint hiss with which words start and end.
    """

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
        plain = audio[1 : edges[-1] + 1]
        sharp = plain - PRE_EMPHASIS * audio[: edges[-1]]
        offset, power, sharp_power = (
            np.add.reduceat(values, edges[:-1]) / np.diff(edges)
            for values in (plain, plain**2, sharp**2)
        )
        powers = [np.maximum(power - offset**2, 0), sharp_power]
        self._powers.append(np.stack(powers, axis=1, dtype=np.float32))
        self._rest, self._steps = audio[edges[-1] :], int(steps[-1])

    def powers(self) -> Floats:
        return np.concatenate(self._powers)


def find_pauses(powers: Floats) -> list[Pause]:
    bands = [
        10 * np.log10(np.convolve(band, np.ones(3, np.float32) / 3, "same") + SILENCE)
        for band in powers.T
    ]
    near_background, below_speech = zip(*map(_compare_with_surroundings, bands), strict=True)
    quiet = np.all(near_background, axis=0) & np.any(below_speech, axis=0)
    edges = np.flatnonzero(np.diff(quiet, prepend=False, append=False)) * STEP_SECONDS
    runs: list[tuple[float, float]] = []
    for start, end in edges.reshape(-1, 2).tolist():
        if runs and start - runs[-1][1] <= CLICK_SECONDS:
            start = runs.pop()[0]
        runs.append((start, end))
    return [
        Pause(start, end, _change(bands[1], round((start + end) / 2 / STEP_SECONDS)))
        for start, end in runs
        if end - start >= SHORTEST_PAUSE_SECONDS
    ]


def _compare_with_surroundings(levels: Floats) -> tuple[Array, Array]:
    """For each step, whether it is near the background, and whether it is well below speech."""
    second = round(1 / STEP_SECONDS)
    rows = np.pad(levels, (0, -len(levels) % second), "edge").reshape(-1, second)

    def around(values: Floats) -> Floats:
        return sliding_window_view(np.pad(values, AROUND_SECONDS, "edge"), 2 * AROUND_SECONDS + 1)

    speech = around(rows.max(axis=1)).max(axis=1)
    background = around(np.percentile(rows, 10, axis=1)).min(axis=1)
    background = np.maximum(background, speech - WIDEST_RANGE_DB)
    limits = background + np.maximum(QUIET_SHARE * (speech - FAINT_DB - background), FLUTTER_DB)
    near_background = rows <= limits[:, None]
    below_speech = rows <= speech[:, None] - SHALLOWEST_DB
    return near_background.ravel()[: len(levels)], below_speech.ravel()[: len(levels)]


def _change(levels: Floats, middle: int) -> float:
    before = levels[max(middle - FAR, 0) : middle - NEAR].min()
    after = levels[middle + NEAR : middle + FAR].min()
    return float(abs(before - after))
