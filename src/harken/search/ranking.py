"""Keeping the few best of many scores, in the beam searches' inner loops."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harken.compiling import int64, kernel, subroutine
from harken.search.base import Floats, Integers
from harken.text.units import BLANK


@subroutine
def log_add(a: float, b: float) -> float:
    """Mostly one term dwarfs the other, and no logarithm is needed."""
    high, low = max(a, b), min(a, b)
    return high + math.log1p(math.exp(low - high)) if low > high - 20 else high


@subroutine
def keep_best(scores: NDArray[Any], items: Integers, count: int, score: float, item: int) -> int:
    """Insert into arrays that hold the best `count` items so far, in order; return the count."""
    if count == len(scores) and score <= scores[-1]:
        return count
    place = min(count, len(scores) - 1)
    while place > 0 and scores[place - 1] < score:
        scores[place], items[place] = scores[place - 1], items[place - 1]
        place -= 1
    scores[place], items[place] = score, item
    return min(count + 1, len(scores))


@subroutine
def best_labels(row: Floats, margin: float, scores: NDArray[Any], units: Integers) -> int:
    """Fill the arrays with the best units other than the blank; return how many are in `margin`."""
    floor, count = row[BLANK] - margin, int64(0)
    above, least = 0, np.float32(floor)
    for unit in range(len(row)):  # With no branch in it, this loop takes many units at a time.
        above += row[unit] > least
    for unit in range(BLANK + 1, len(row) if above > (row[BLANK] > least) else 0):
        if row[unit] > floor:
            count = keep_best(scores, units, count, row[unit], unit)
            floor = max(floor, scores[0] - margin, scores[-1] if count == len(scores) else floor)
    while count and scores[count - 1] < scores[0] - margin:
        count -= 1
    return count


def best_labels_of_rows(log_probs: Floats, margin: float, count: int) -> tuple[Floats, Integers]:
    """Both (rows, count), best first. Unused places score minus infinity."""
    scores = np.empty((len(log_probs), count), np.float32)
    units = np.zeros((len(log_probs), count), np.int64)
    _fill_rows(log_probs, float(margin), scores, units)
    return scores, units


@kernel()
def _fill_rows(log_probs: Floats, margin: float, scores: Floats, units: Integers) -> None:
    for row in range(len(log_probs)):
        for place in range(
            best_labels(log_probs[row], margin, scores[row], units[row]), scores.shape[1]
        ):
            scores[row, place] = -np.inf
