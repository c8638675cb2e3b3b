"""The data of a run: what there is, and which of it passes the audit."""

import hashlib
import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from harken.audit import audit, is_prepared
from harken.audit.marker import Marker, read_marker
from harken.corpora import choose_split, read_corpus, read_split
from harken.corpora.shards import read_shard, shard_lists
from harken.corpora.splits import Splits, hold_out
from harken.errors import HarkenError
from harken.manifest import Utterance
from harken.progress import OnProgress
from harken.text.normaliser import TextConfig, TextNormaliser
from harken.training.screening import Screening

logger = logging.getLogger(__name__)

# Units and statistics come from this many shards, so a run starts as soon with ten as with a
# million. A corpus with no more than these is simply read whole.
SAMPLED_SHARDS = 16
MEASURED = np.dtype([("place", np.int64), ("duration", np.float64), ("channel", np.int8)])


@dataclass(frozen=True)
class Corpus:
    training: list[Utterance]
    """With shards, those of a sample of them."""
    validation: list[Utterance]
    shards: Sequence[Path] = ()
    prepared: bool = False
    marker: Marker | None = None

    @classmethod
    def read(cls, train_data: Path, dev_data: Path | None) -> Self:
        prepared = all(is_prepared(path) for path in (train_data, dev_data) if path)
        marker = read_marker(train_data)
        validation = read_split(dev_data, "dev") if dev_data else []
        lists = shard_lists(train_data)
        shards = lists.get("train", lists.get("all", []))
        if len(shards) <= SAMPLED_SHARDS:
            splits = read_corpus(train_data)
            training = choose_split(splits, train_data, "train")
            validation = validation or (splits.get("dev", []) if len(splits) > 1 else [])
            parts = (training, validation) if validation else hold_out(training)
            return cls(parts[0], parts[1], (), prepared, marker)
        if not validation and "dev" not in lists:
            logger.warning("validating on %s, whose speakers may be trained on", shards[0])
            lists["dev"], shards = shards[:1], shards[1:]
        validation = validation or [u for shard in lists["dev"] for u in read_shard(shard)]
        sample = random.Random(0).sample(shards, SAMPLED_SHARDS)
        training = [utterance for shard in sample for utterance in read_shard(shard)]
        return cls(training, validation, shards, prepared, marker)

    @property
    def scale(self) -> float:
        """How many times `training` the whole corpus is."""
        return len(self.shards) / SAMPLED_SHARDS or 1

    def normaliser(self, config: TextConfig) -> TextNormaliser:
        """What `prepare` chose holds, where the recipe says nothing else."""
        chosen = self.marker.text.model_dump() if self.marker else {}
        config = TextConfig(**chosen | config.model_dump(exclude_unset=True, exclude_none=True))
        lost = config.verbatim or config.case == "keep" or config.language != chosen.get("language")
        if chosen and not chosen["verbatim"] and lost:
            raise HarkenError(
                "the recipe's text settings need what prepare has normalised away; "
                "prepare the data again with --verbatim or --language"
            )
        return TextNormaliser.for_corpus((utterance.txt for utterance in self.training), config)

    def texts(self) -> list[str]:
        """To learn units from."""
        texts = [utterance.txt for utterance in self.training]
        if self.shards and self.marker:
            texts += sorted(set(self.marker.characters).difference(*texts))
        return texts

    def digest(self) -> str:
        """Leaves out the folders, so that a corpus can be moved."""
        digest = hashlib.sha256("".join(shard.name for shard in self.shards).encode())
        for u in (*self.training, *self.validation):
            digest.update(repr((u.key, u.txt, u.wav.name, u.start, u.end, u.channel)).encode())
        return digest.hexdigest()

    def measure(
        self, normaliser: TextNormaliser, screening: Screening, on_progress: OnProgress
    ) -> np.ndarray:
        """A row of MEASURED for each utterance that passes. A run keeps them, to audit once."""
        splits: Splits = {"train": self.training, "dev": self.validation}
        kept = list(enumerate([*self.training, *self.validation]))
        if not self.prepared:
            result = audit(splits, normaliser, screening.max_seconds, on_progress)
            screening.note(result.findings)
            entries = [entry for name in splits for entry in result.entries[name]]
            kept = [(place, entry.utterance) for place, entry in enumerate(entries) if entry.kept]
        rows = [(place, u.duration, -1 if u.channel is None else u.channel) for place, u in kept]
        return np.array(rows, MEASURED)

    def as_measured(self, rows: np.ndarray) -> Self:
        listed = [*self.training, *self.validation]
        kept = [
            replace(listed[place], duration=duration, channel=None if channel < 0 else channel)
            for place, duration, channel in rows.tolist()
        ]
        trained = int((rows["place"] < len(self.training)).sum())
        return replace(self, training=kept[:trained], validation=kept[trained:])
