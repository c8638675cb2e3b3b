"""CTC forced alignment: when each unit of a known text is spoken."""

import itertools
from collections.abc import Sequence

import numpy as np

from harken.compiling import kernel
from harken.search.base import Floats, Integers
from harken.text.units import BLANK


def frames_needed(units: Sequence[int]) -> int:
    """CTC takes a frame for each unit, and a blank between two that are the same."""
    return len(units) + sum(a == b for a, b in itertools.pairwise(units))


def force_align(log_probs: Floats, units: Sequence[int]) -> list[int] | None:
    """The first frame of each unit on the best path through (time, units), if the text fits."""
    if (path := best_path(log_probs, units)) is None:
        return None
    return list(first_frames(path).tolist())


def best_path(log_probs: Floats, units: Sequence[int]) -> Integers | None:
    """For each frame, the place in `units` of what it emits, or -1 for a blank."""
    if frames_needed(units) > len(log_probs):
        return None
    if not units:
        return np.full(len(log_probs), -1)
    states = np.full(2 * len(units) + 1, BLANK, np.int64)
    states[1::2] = units
    return _best_path(log_probs, states)


def follow_attention(weights: Sequence[Floats]) -> list[int]:
    """A frame for each token's attention weights: never going back, and together the heaviest.

    A token that looks far ahead thus does not drag all the later ones with it.
    """
    totals: list[Floats] = []
    for row in weights:
        totals.append(row + (np.maximum.accumulate(totals[-1]) if totals else 0))
    frames: list[int] = []
    for total in reversed(totals):
        frames.append(int(total[: frames[-1] + 1 if frames else None].argmax()))
    return frames[::-1]


def first_frames(path: Integers) -> Integers:
    return np.flatnonzero((path >= 0) & (np.diff(path, prepend=-1) != 0))


@kernel(allocates=True)
def _best_path(log_probs: Floats, states: Integers) -> Integers:
    scores = np.full(len(states), -np.inf)
    scores[0] = 0.0
    jumps = np.zeros((len(log_probs), len(states)), np.int8)
    for time in range(len(log_probs)):
        for state in range(len(states) - 1, -1, -1):  # Downwards, so lower scores are still old.
            jump = 0
            if state >= 1 and scores[state - 1] > scores[state]:
                jump = 1
            skips = state >= 2 and states[state] != states[state - 2]
            if skips and scores[state - 2] > scores[state - jump]:
                jump = 2
            scores[state] = scores[state - jump] + log_probs[time, states[state]]
            jumps[time, state] = jump
    state = len(states) - (1 if scores[-1] > scores[-2] else 2)
    path = np.full(len(log_probs), -1, np.int64)
    for time in range(len(log_probs) - 1, -1, -1):
        if state % 2:
            path[time] = state // 2
        state -= jumps[time, state]
    return path
