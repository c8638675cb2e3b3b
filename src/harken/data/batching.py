"""Batches of similar durations, sized in seconds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from harken.data.augment import AugmentConfig
from harken.data.batch import Example

# Lengths are padded up to powers of this. Kernels are built once per shape, so few shapes are fast.
BUCKET_RATIO = 1.12


class Piece(NamedTuple):
    """One utterance, and what is done to its audio."""

    example: Example
    speed: float
    pause: float
    """Seconds to insert."""


class BatchPlan(NamedTuple):
    """A batch before any audio is opened. A loader needs nothing else of the corpus."""

    rows: list[list[Piece]]
    seconds: float
    """What every row is padded to."""
    seed: int


@dataclass(frozen=True)
class BucketSampler:
    batch_seconds: float
    augment: AugmentConfig = field(default_factory=lambda: AugmentConfig(speeds=(1.0,)))
    added_seconds: float = 0.0

    def plan(self, examples: Sequence[Example], seed: Sequence[int] = (0,)) -> list[BatchPlan]:
        """Every example once. The same seed gives the same plans, so any step can be resumed."""
        rng, augment, count = np.random.default_rng(seed), self.augment, len(examples)
        speeds = rng.choice(augment.speeds, count)
        pauses = rng.uniform(0, augment.pause_seconds, count)
        pauses *= rng.random(count) < augment.pause_share
        pieces = map(Piece, examples, speeds.tolist(), pauses.tolist(), strict=True)
        members = [[piece] for piece in pieces]
        seconds = np.array([example.seconds for example in examples]) / speeds + pauses
        if pairs := int(augment.join_share * count / 2):
            firsts, others = rng.choice(count, (2, pairs), replace=False)
            for first, other in zip(firsts, others, strict=True):
                members[first].append(members[other].pop())
            seconds[firsts] += seconds[others]
            members, seconds = [row for row in members if row], np.delete(seconds, others)
        seconds += self.added_seconds
        buckets = np.ceil(np.log(seconds) / np.log(BUCKET_RATIO))
        order = np.lexsort([rng.random(len(buckets)), -buckets])
        plans, taken = [], 0
        # From long to short, so that what is left of one bucket is filled up from the next.
        while taken < len(order):
            padded = float(BUCKET_RATIO ** buckets[order[taken]])
            rows = order[taken : taken + max(int(self.batch_seconds / padded), 1)]
            plans.append(BatchPlan([members[r] for r in rows], padded, int(rng.integers(1 << 62))))
            taken += len(rows)
        return [plans[index] for index in rng.permutation(len(plans))]
