"""How the channels of a recording relate, judged by their coarse spectra over time."""

from dataclasses import replace
from functools import reduce
from itertools import chain
from typing import Literal

import numpy as np

from harken.audio import Clip, Samples
from harken.audio.activity import FRAME_SECONDS as ACTIVITY_SECONDS
from harken.audio.activity import VoiceActivity
from harken.audio.meter import FRAME_SECONDS, decibels, noise_power

Sides = Literal["alike", "one talks", "different", "opposite"]

# Every rate has these, and a frame's bins are 50 Hz apart at every rate.
BAND_EDGES = np.geomspace(200, 3400, 17) * FRAME_SECONDS
# Longer than the delay between two microphones in a room.
SMOOTHED_FRAMES = 4
TALK_ABOVE_NOISE_DB, TALK_SECONDS = 10, 0.15
# A side that never comes this near the other holds nothing that anyone transcribed.
FAINT_DB = 45
# The same speech this much quieter is crosstalk.
CROSSTALK_DB = 12
SAME_SPEECH_SIMILARITY = 0.5
CANCELLED_DB = 7
VOICE_PROBABILITY = 0.5


class Spectra:
    """The power in each band and frame of each channel, of audio that may come in pieces."""

    def __init__(self) -> None:
        self._pieces: list[Samples] = []

    def add(self, channels: list[Samples], rate: int) -> None:
        size = round(FRAME_SECONDS * rate)
        count = len(channels[0]) // size
        frames = np.stack([side[: count * size].reshape(count, size) for side in channels])
        edges = BAND_EDGES.round().astype(int)
        bins = np.fft.rfft(frames * np.hanning(size).astype(np.float32), norm="forward")
        powers = np.zeros((len(channels), count, edges[-1]), np.float32)
        powers[..., : bins.shape[-1]] = np.square(np.abs(bins[..., : edges[-1]]))
        self._pieces.append(np.add.reduceat(powers, edges[:-1], axis=-1))

    def smoothed(self) -> Samples:
        """Shaped (channel, frame, band)."""
        powers = np.concatenate(self._pieces, axis=1)
        frames = max(powers.shape[1] - SMOOTHED_FRAMES + 1, 0)
        return reduce(np.add, [powers[:, s : s + frames] for s in range(SMOOTHED_FRAMES)])


def compare_sides(spectra: Spectra, powers: list[float], mixed: float) -> tuple[Sides, list[int]]:
    """`powers` and `mixed` are means over time. Also returns who talks, the loudest first."""
    bands = spectra.smoothed()
    loudest_first = sorted(range(len(powers)), key=lambda side: -powers[side])
    floor = decibels(max(powers)) - FAINT_DB
    audible = [side for side in loudest_first if decibels(powers[side]) >= floor]
    talkers = [side for side in audible if _talks(bands[side].sum(axis=1))]
    best, *others = talkers or audible
    if talkers and any(
        _similarity(bands[best], bands[other]) < SAME_SPEECH_SIMILARITY for other in others
    ):
        return "different", talkers
    # Unrelated channels lose 10 log(n) dB in a mix of n.
    if decibels(mixed) < decibels(2 * sum(powers) / len(powers) ** 2) - CANCELLED_DB:
        return "opposite", [best]
    near = [o for o in others if decibels(powers[o]) > decibels(powers[best]) - CROSSTALK_DB]
    return "alike" if near else "one talks", [best, *near]


def has_voice(clip: Clip, channel: int) -> bool:
    activity, frames = VoiceActivity(), 0
    speech = (activity.push(*block)[0] for block in replace(clip, channel=channel).blocks())
    for probability in chain.from_iterable(speech):
        frames += probability > VOICE_PROBABILITY
        if frames * ACTIVITY_SECONDS >= TALK_SECONDS:
            return True
    return False


def _talks(powers: Samples) -> bool:
    if len(powers) * FRAME_SECONDS < TALK_SECONDS:
        return False
    above = powers > noise_power(powers) * 10 ** (TALK_ABOVE_NOISE_DB / 10)
    return bool(above.sum() * FRAME_SECONDS >= TALK_SECONDS)


def _similarity(first: Samples, second: Samples) -> float:
    """The mean over the bands of how their magnitudes rise and fall together."""
    sides = [np.sqrt(side, dtype=np.float64) for side in (first, second)]
    one, other = (side - side.mean(axis=0) for side in sides)
    norms = np.linalg.norm(one, axis=0) * np.linalg.norm(other, axis=0)
    return float(np.mean((one * other).sum(axis=0) / np.maximum(norms, 1e-30)))
