"""How far an error rate can be trusted, and whether two differ by more than chance."""

from collections.abc import Hashable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harken.manifest import Utterance
from harken.metrics import percent
from harken.search.base import Integers

LEVEL = 0.05
RESAMPLES, EXCHANGES = 2000, 9999
# With fewer, even a model that is better for every speaker could hardly be shown to be.
FEWEST_GROUPS = 8
FEWEST_FOR_INTERVAL = 5
# More are pooled at random. The pools are as independent as they were, and time stays flat.
MOST_GROUPS = 500

Interval = tuple[float, float]
Sums = NDArray[np.float64]


class Groups(NamedTuple):
    """What is taken to be independent. One speaker's utterances go wrong together."""

    name: str
    ids: Integers
    """Each utterance's group, from 0."""

    @property
    def size(self) -> int:
        return int(self.ids.max(initial=-1)) + 1

    def sums(self, values: Integers) -> Sums:
        ids = self.ids
        if self.size > MOST_GROUPS:
            ids = np.random.default_rng(0).permutation(self.size)[ids] % MOST_GROUPS
        return np.bincount(ids, values).astype(np.float64)


class Difference(NamedTuple):
    points: float
    """The second's error rate less the first's."""
    interval: Interval | None
    p_value: float

    @property
    def significant(self) -> bool:
        return self.p_value <= LEVEL


def independent_groups(utterances: Sequence[Utterance]) -> Groups:
    """Speakers, or else recordings, if there are enough of them."""
    numbers: dict[Hashable, int] = {}
    ids = [numbers.setdefault(u.speaker or (u.wav, u.span), len(numbers)) for u in utterances]
    if not FEWEST_GROUPS <= len(numbers) < len(ids):
        return single_utterances(len(ids))
    name = "speakers" if any(u.speaker for u in utterances) else "recordings"
    return Groups(name, np.array(ids))


def single_utterances(count: int) -> Groups:
    return Groups("utterances", np.arange(count))


def bootstrap_interval(errors: Integers, lengths: Integers, groups: Groups) -> Interval | None:
    """The 95% interval of an error rate, in percent, by drawing groups with replacement."""
    wrong, sizes = groups.sums(errors), groups.sums(lengths)
    if np.count_nonzero(sizes) < FEWEST_FOR_INTERVAL:
        return None
    rate, random = percent(wrong.sum(), sizes.sum()), np.random.default_rng(0)
    drawn = random.integers(len(sizes), size=(RESAMPLES, len(sizes)))
    rates = 100 * wrong[drawn].sum(axis=1) / np.maximum(sizes[drawn].sum(axis=1), 1)
    # A few groups, or a few large ones among many, understate their own spread. This widens it
    # as Student's t widens the normal distribution.
    count = max(sizes.sum() ** 2 / np.square(sizes).sum(), 2)
    rates = rate + (rates - rate) * np.sqrt(count / random.chisquare(count - 1, RESAMPLES))
    low, high = np.quantile(rates, [LEVEL / 2, 1 - LEVEL / 2]).tolist()
    return max(low, 0.0), max(high, unseen_rate(sizes.sum()))


def unseen_rate(words: float) -> float:
    """The highest rate, in percent, of something that may well never happen in so many words."""
    return percent(-float(np.log(LEVEL)), words)


def paired_test(first: Integers, second: Integers, lengths: Integers, groups: Groups) -> Difference:
    """A permutation test of two models' errors on the same utterances.

    If neither is better, exchanging their results in any groups gives an equally likely outcome.
    The interval holds the differences that this test would not reject, so the two always agree.
    """
    extra, sizes = groups.sums(second - first), groups.sums(lengths)
    moved, moved_sizes = np.array([extra, sizes], np.float32) @ _exchanges()[: len(sizes)]
    p_value = 2 * min(_share(moved <= 0), _share(moved >= 0))
    rank = round(LEVEL / 2 * (EXCHANGES + 1)) - 1
    rates = 100 * moved / np.maximum(moved_sizes, 1)
    low = np.sort(np.where(moved_sizes, rates, -np.inf))[rank]
    high = np.sort(np.where(moved_sizes, rates, np.inf))[-1 - rank]
    interval = (float(low), float(high)) if np.isfinite(low) else None
    return Difference(float(percent(extra.sum(), sizes.sum())), interval, min(p_value, 1.0))


def chance_of_gain(gain: Integers, tried: Sequence[Integers], groups: Groups) -> float:
    """How often luck alone would make one of those `tried` gain as clearly as this one did.

    Each is the errors saved in every utterance. The best of many always seems to gain something.
    """
    saved = np.array([groups.sums(each) for each in (gain, *tried)], np.float32)  # (trials, groups)
    totals = saved.sum(axis=1, keepdims=True)
    spreads = np.maximum(np.linalg.norm(saved, axis=1, keepdims=True), 1)
    lucky = (totals - 2 * saved @ _exchanges()[: saved.shape[1]]) / spreads
    return _share(lucky.max(axis=0) >= totals[0] / spreads[0])


@cache
def _exchanges() -> NDArray[np.float32]:
    """(groups, exchanges): 1 where a group's two results change places."""
    shape = MOST_GROUPS, EXCHANGES
    return np.random.default_rng(0).integers(2, size=shape, dtype=bool).astype(np.float32)


def _share(as_extreme: NDArray[np.bool_]) -> float:
    """What was observed counts as one of the outcomes."""
    return (int(as_extreme.sum()) + 1) / (len(as_extreme) + 1)
