"""Puts together what a run needs, new or resumed, and trains."""

import logging
import math
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from time import monotonic

import torch

from harken.audio import Clip
from harken.bundle import RUN_FILE
from harken.errors import HarkenError
from harken.model.run import WEIGHTS_FILE, Run
from harken.progress import OnProgress, quietly
from harken.training.blocks import tune_blocks
from harken.training.corpus import Corpus
from harken.training.feed import Feed
from harken.training.folder import measured, open_run, sole_use
from harken.training.hardware import compute_dtype, tune_cpu_caches
from harken.training.monitor import Monitor
from harken.training.noises import list_noises
from harken.training.pools import ListedPools, Pools, ShardPools
from harken.training.ranks import Ranks, join_ranks
from harken.training.recipe import Recipe, TrainConfig
from harken.training.schedule import Schedule
from harken.training.screening import Screening
from harken.training.trainer import Trainer
from harken.training.validation import Validator

logger = logging.getLogger(__name__)

# Of `train.max_minutes`, the most that setting up can use: a long audit must leave time to train.
SET_UP_SHARE = 0.1


def train(
    recipe: Recipe,
    train_data: Path,
    dev_data: Path | None,
    folder: Path,
    on_step: OnProgress = quietly,
) -> None:
    started = monotonic()
    tune_cpu_caches()
    if recipe.train.threads:
        torch.set_num_threads(recipe.train.threads)
    with join_ranks() as ranks, ExitStack() as held:
        corpus, noises = Corpus.read(train_data, dev_data), list_noises(recipe.augment.noise)
        ranks.on_leader(lambda: held.enter_context(sole_use(folder)))
        ranks.on_leader(lambda: open_run(folder, recipe, corpus, on_step))
        if not (folder / RUN_FILE).exists():
            raise HarkenError(f"{folder}: every machine must see this folder, on shared storage")
        if (folder / WEIGHTS_FILE).exists():
            logger.info(
                "%s is already trained; to go on, give init=%s and another --out", folder, folder
            )
            return
        trainer = _trainer(folder, recipe.train, measured(folder, corpus), noises, ranks)
        budget = 60 * (recipe.train.max_minutes or math.inf)
        trainer.fit(
            max(started, monotonic() - SET_UP_SHARE * budget),
            lambda share, status: on_step(share, status if share < 1 else "validating and saving"),
        )


def _trainer(
    folder: Path, config: TrainConfig, corpus: Corpus, noises: Sequence[Clip], ranks: Ranks
) -> Trainer:
    run = Run.untrained(folder)
    tune_blocks(run.model.to(ranks.device), config, ranks.device)
    screening = Screening(config.max_utterance_seconds)  # What it skips was listed at the start.
    examples = screening.examples(corpus.training, run)
    pools: Pools = ListedPools(examples, ranks, config.seed)
    if corpus.shards:
        pools = ShardPools(corpus, ranks, config, run, folder)
        if not corpus.prepared:
            logger.info("shards are audited each time they are read; harken prepare does it once")
    schedule = Schedule(config, corpus.scale * len(examples))
    validated = screening.examples(corpus.validation, run)
    logger.info(
        "training on %s, in %s%s",
        ranks.device.type,
        str(compute_dtype(config, ranks.device)).removeprefix("torch."),
        f", with {ranks.count} ranks" if ranks.count > 1 else "",
    )
    return Trainer(
        run,
        schedule,
        partial(Feed, run.model, pools, noises, config, ranks),
        Validator(run, corpus.validation, validated, config.batch_seconds, ranks),
        Monitor(run, schedule, corpus.validation, ranks, folder),
        ranks,
        folder,
    )
