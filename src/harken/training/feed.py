"""One rank's batches, loaded ahead of the device, from any place in the run."""

import itertools
import logging
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import NamedTuple

import torch
from torch.utils.data import DataLoader

from harken.audio import Clip
from harken.data.batch import Batch
from harken.data.batching import BatchPlan, BucketSampler
from harken.data.dataset import Loaded, SpeechDataset
from harken.errors import HarkenError
from harken.model.speech_model import SpeechModel
from harken.training.frozen import FrozenOutputs
from harken.training.hardware import compute_dtype, loader_workers
from harken.training.pools import Pools
from harken.training.ranks import Ranks
from harken.training.recipe import TrainConfig
from harken.training.stopping import ignore_signals

logger = logging.getLogger(__name__)

AUDIO_CACHE_BYTES = 1 << 30
BATCHES_AHEAD = 4
# Training stops when most of this many utterances in a row are unreadable, as when a disk has gone.
RECENT_UTTERANCES = 200
MAX_EMPTY_POOLS = 10


class Place(NamedTuple):
    """Of a rank's next batch."""

    pool: int = 0
    batch: int = 0


class Feed:
    def __init__(
        self,
        model: SpeechModel,
        pools: Pools,
        noises: Sequence[Clip],
        config: TrainConfig,
        ranks: Ranks,
        place: Place,
    ) -> None:
        spec, augment = model.encoder_spec(), model.config.augment
        tail = spec.shortest_tail / spec.sample_rate
        self._sampler = BucketSampler(config.batch_seconds, augment, tail)
        self._pools, self._seed, self._ranks = pools, config.seed, ranks
        self._workers = loader_workers(config, ranks.device)
        cache = AUDIO_CACHE_BYTES // max(self._workers, 1)
        self._dataset = SpeechDataset(spec, cache, noises, augment.noise_share)
        self._frozen_outputs = None
        if model.config.pretrained and config.cache_gb:
            dtype = compute_dtype(config, ranks.device)
            self._frozen_outputs = FrozenOutputs(model, dtype, 1e9 * config.cache_gb)
        self._named: set[str] = set()
        self._recently_lost: deque[bool] = deque(maxlen=RECENT_UTTERANCES)
        self._batches = self._load()
        self.place = place
        self.waited = 0.0
        """Seconds that the last `take` took."""

    def take(self, count: int, frozen: bool) -> list[Batch]:
        started = perf_counter()
        taken = list(itertools.islice(self._batches, count))
        self.waited = perf_counter() - started
        if not frozen:
            self._frozen_outputs = None
        cached = self._frozen_outputs
        return [cached(loaded, plan) if cached else loaded.batch for loaded, plan in taken]

    def close(self) -> None:
        self._batches.close()

    def _load(self) -> Generator[tuple[Loaded, BatchPlan]]:
        places, ahead = itertools.tee(self._plans(self.place))
        loader = DataLoader(
            self._dataset,
            batch_size=None,
            sampler=(plan for _, plan in ahead),
            num_workers=self._workers,
            multiprocessing_context="spawn" if self._workers else None,
            worker_init_fn=ignore_signals,
            prefetch_factor=BATCHES_AHEAD if self._workers else None,
            pin_memory=self._ranks.device.type == "cuda",
        )
        batches = iter(loader)
        try:
            for loaded, (self.place, plan) in zip(batches, places, strict=True):
                self._note_losses(loaded)
                # Each step has its own seed, so a resumed run draws what an unbroken one does.
                torch.manual_seed(plan.seed)
                yield loaded, plan
        finally:
            if self._workers:  # They ignore the SIGTERM with which Python would end them at exit.
                batches._shutdown_workers()  # type: ignore[attr-defined]

    def _plans(self, start: Place) -> Iterator[tuple[Place, BatchPlan]]:
        """Each with the place after it. The next pool is planned while this one is trained on."""
        with ThreadPoolExecutor(1) as thread:
            upcoming, empty = thread.submit(self._plan, start.pool), 0
            for number in itertools.count(start.pool):
                plans, upcoming = upcoming.result(), thread.submit(self._plan, number + 1)
                if (empty := 0 if plans else empty + 1) >= MAX_EMPTY_POOLS:
                    raise HarkenError("the shards can no longer be read")
                for batch in range(start.batch if number == start.pool else 0, len(plans)):
                    yield Place(number, batch + 1), plans[batch]

    def _plan(self, number: int) -> list[BatchPlan]:
        return self._sampler.plan(self._pools(number), (self._seed, number, self._ranks.index))

    def _note_losses(self, loaded: Loaded) -> None:
        for key in loaded.unreadable.keys() - self._named:
            logger.warning("skipped %s: %s", key, loaded.unreadable[key])
        self._named |= loaded.unreadable.keys()
        self._recently_lost += (k in loaded.unreadable for row in loaded.batch.keys for k in row)
        if loaded.unreadable and 2 * sum(self._recently_lost) > RECENT_UTTERANCES:
            cause = next(iter(loaded.unreadable.values()))
            raise HarkenError(f"most of the audio is unreadable; for one, {cause}")
