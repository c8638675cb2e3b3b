"""How the channels of a recording relate, judged by their levels over time."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from harken.audio import Samples
from harken.audit.meter import FRAME_SECONDS, TINY_POWER, decibels, noise_power

Sides = Literal["alike", "one talks", "different", "opposite"]

# Longer than the delay between two microphones in a room.
SMOOTHED_FRAMES = 3
# A side talks where it is this far above its own noise, and this near its own peak.
ABOVE_NOISE_DB, NEAR_PEAK_DB = 12, 18
# It talks alone where the other, each taken from its own peak, is this far below.
ALONE_DB = 15
ALONE_SECONDS, ALONE_SHARE = 0.1, 0.02
# A side that never comes this near the other holds only noise or crosstalk.
FAINT_DB = 30
CANCELLED_DB = 7


def compare_sides(channels: Sequence[Samples], mixed: Samples) -> tuple[Sides, int]:
    """From the frames' powers. Also returns the channel that is best to listen to."""
    kernel = np.full(SMOOTHED_FRAMES, 1 / SMOOTHED_FRAMES)
    powers = np.stack([np.convolve(side, kernel, "same") for side in channels]).astype(np.float32)
    levels = 10 * np.log10(np.maximum(powers, TINY_POWER))  # (channel, frame)
    peaks = levels.max(axis=1, keepdims=True)
    noises = np.array([[decibels(noise_power(side))] for side in powers])
    talks = (levels > noises + ABOVE_NOISE_DB) & (levels > peaks - NEAR_PEAK_DB)
    audible = peaks[:, 0] > peaks.max() - FAINT_DB
    least = ALONE_SECONDS / FRAME_SECONDS
    talkers = np.flatnonzero(audible & (talks.sum(axis=1) >= least)).tolist()
    if not talkers:  # Nothing but steady sound.
        talkers = np.flatnonzero(audible).tolist()
    best = max(talkers, key=lambda side: float(powers[side].mean()))
    relative = levels - peaks
    for other in talkers:
        lead = relative[best] - relative[other]
        alone = [talks[best] & (lead > ALONE_DB), talks[other] & (lead < -ALONE_DB)]
        if min(map(np.sum, alone)) >= max(least, ALONE_SHARE * talks[other].sum()):
            return "different", best
    # Unrelated channels lose 10 log(n) dB in a mix of n.
    if decibels(mixed.mean()) < decibels(powers.mean() * 2 / len(powers)) - CANCELLED_DB:
        return "opposite", best
    return "one talks" if len(talkers) == 1 else "alike", best
