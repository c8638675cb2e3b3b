"""Pools: the examples that one rank buckets together, in a sequence without end.

Ranks never meet at the end of an epoch, so unequal shares cannot make one wait for another.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from harken.audit import audit
from harken.corpora.shards import read_shard
from harken.data.batch import Example
from harken.errors import HarkenError
from harken.model.run import Run
from harken.text.units import UNKNOWN
from harken.training.corpus import Corpus
from harken.training.ranks import Ranks
from harken.training.recipe import TrainConfig
from harken.training.screening import Screening

logger = logging.getLogger(__name__)

Pools = Callable[[int], Sequence[Example]]
"""Gives the pool with that number, the same each time."""

MOST_UNKNOWN_SHARE = 0.002


@dataclass(frozen=True)
class ListedPools:
    """Each is the rank's share of one epoch."""

    examples: Sequence[Example]
    ranks: Ranks
    seed: int

    def __call__(self, number: int) -> Sequence[Example]:
        count = len(self.examples)
        order = np.random.default_rng([self.seed, number]).permutation(max(count, self.ranks.count))
        return [self.examples[place % count] for place in sorted(self.ranks.share(order.tolist()))]


@dataclass
class ShardPools:
    """Each is a few shards, the shuffle buffer. The ranks deal themselves shuffled epochs."""

    corpus: Corpus
    ranks: Ranks
    config: TrainConfig
    run: Run
    folder: Path
    _warned: bool = field(default=False, init=False)

    def __call__(self, number: int) -> Sequence[Example]:
        shards, normaliser = self.corpus.shards, self.run.units.normaliser
        size, examples = self.config.shuffle_shards, []
        first = (number * self.ranks.count + self.ranks.index) * size
        for epoch, place in (divmod(turn, len(shards)) for turn in range(first, first + size)):
            order = np.random.default_rng([self.config.seed, epoch]).permutation(len(shards))
            shard, screening = (
                shards[order[place]],
                Screening(self.config.max_utterance_seconds),
            )
            try:
                utterances = read_shard(shard)
                if not self.corpus.prepared:
                    result = audit({"train": utterances}, normaliser, screening.max_seconds)
                    screening.leave_out(result.findings)
                    utterances = result.kept["train"]
            except HarkenError as error:  # One bad shard must not end days of training.
                logger.warning("skipped a shard: %s", error)
                continue
            examples += screening.examples(utterances, self.run)
            if epoch == 0 and shard not in self._sampled:
                screening.report(self.folder)
        self._check_units([label for example in examples for label in example.labels])
        return examples

    @cached_property
    def _sampled(self) -> set[Path]:
        """Those whose faults were listed before training."""
        return {utterance.wav for utterance in self.corpus.training}

    def _check_units(self, labels: list[int]) -> None:
        if not self._warned and labels.count(UNKNOWN) > MOST_UNKNOWN_SHARE * len(labels):
            self._warned = True
            logger.warning(
                "unseen units: %.1f%% of a shard's labels were in none of the shards that the "
                "units were learnt from; shuffle them with harken prepare --shards",
                100 * labels.count(UNKNOWN) / len(labels),
            )
