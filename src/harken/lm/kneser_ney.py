"""Interpolated modified Kneser-Ney smoothing (Chen and Goodman 1998)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from harken.lm.counting import Counts
from harken.lm.levels import START, BackoffModel, Indices, Values

FALLBACK_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)
"""For a text too small or too regular to estimate them from."""


class Smoothed(NamedTuple):
    """One level's probabilities."""

    own: Values
    """The part of each n-gram's that comes from its count."""
    lower: Values
    """Its suffix's."""
    whole: Values
    totals: Values
    """Each context's count."""
    spare: Values
    """The share that each context leaves to the level below."""


def discounts_of(counts: Indices) -> Values:
    """What is taken off counts of 0, 1, 2, and 3 or more."""
    having = np.bincount(np.minimum(counts, 5), minlength=6)
    if having[1:4].all():
        ratio, count = having[1] / (having[1] + 2 * having[2]), np.arange(1, 4)
        discounts = count - (count + 1) * ratio * having[2:5] / having[1:4]
        if np.all(discounts > 0):
            return np.append(0, discounts).astype(np.float32)
    return np.array(FALLBACK_DISCOUNTS, np.float32)


def smooth(counts: Counts, discounts: Sequence[Values]) -> Iterator[Smoothed]:
    whole = np.array([1 / (len(counts.words) - 1)], np.float32)  # <s> never comes.
    for level, seen, pruned, discount in zip(
        counts.levels, counts.counts, counts.pruned, discounts, strict=True
    ):
        taken = discount[np.minimum(seen, 3)]
        totals = np.bincount(level.contexts, seen, len(pruned)) + pruned
        given = np.bincount(level.contexts, taken, len(pruned)) + pruned
        spare = np.divide(given, totals, out=np.ones(len(totals)), where=totals > 0)
        totals32, spare32 = totals.astype(np.float32), spare.astype(np.float32)
        own = (seen.astype(np.float32) - taken) / totals32[level.contexts]
        lower = whole[level.suffixes]
        whole = own + spare32[level.contexts] * lower
        yield Smoothed(own, lower, whole, totals32, spare32)


def estimate(counts: Counts, discounts: Sequence[Values] | None = None) -> BackoffModel:
    log_probs, backoffs = [], []
    for level in smooth(counts, discounts or [discounts_of(seen) for seen in counts.counts]):
        log_probs.append(np.log(level.whole))
        backoffs.append(np.log(level.spare))
    # Any value would do, and this one does not widen the packed column.
    log_probs[0][counts.words.index(START)] = log_probs[0].min()
    last = np.zeros(len(counts.levels[-1]), np.float32)
    return BackoffModel(counts.words, counts.levels, log_probs, [*backoffs[1:], last])
