"""The utterances that the model cannot learn, which are probably labelled wrongly."""

import heapq
import json
import logging
import math
from collections.abc import Iterable
from pathlib import Path

from harken.data.batch import Example
from harken.storage import atomically
from harken.text.units import Units
from harken.training.update import Outcome

logger = logging.getLogger(__name__)

SUSPECTS_FILE = "suspects.jsonl"
# Earlier the model knows too little. Losses are averaged from here on, because by the end it may
# know a wrong transcript by heart.
FIRST_PROGRESS = 0.3
TRACKED, LISTED, NAMED_ON_SCREEN = 5000, 100, 5

Losses = dict[str, tuple[float, int, list[int]]]
"""By key: the sum of the losses per label, how many were summed, and the labels."""


class Suspects:
    def __init__(self) -> None:
        self.losses: Losses = {}

    def add(self, outcome: Outcome) -> None:
        if outcome.batches[0].progress >= FIRST_PROGRESS:
            rows = (
                row
                for batch in outcome.batches
                for row in zip(batch.keys, batch.targets.tolist(), batch.target_lengths.tolist())  # noqa: B905
            )
            for (keys, labels, count), loss in zip(rows, outcome.losses, strict=True):
                if len(keys) == 1 and count and math.isfinite(loss):
                    self.merge({keys[0]: (loss / (count + 1), 1, labels[:count])})

    def merge(self, others: Losses) -> None:
        for key, (total, count, labels) in others.items():
            earlier_total, earlier_count, _ = self.losses.get(key, (0.0, 0, labels))
            self.losses[key] = earlier_total + total, earlier_count + count, labels
        if len(self.losses) > 2 * TRACKED:
            self.losses = _highest(self.losses, TRACKED)

    def report(
        self, validated: Iterable[tuple[Example, float]], units: Units, folder: Path
    ) -> None:
        held_out = {e.key: (loss / (len(e.labels) + 1), 1, e.labels) for e, loss in validated}
        lines = [
            {"key": key, "split": split, "loss": round(total / count, 3), "txt": units.decode(text)}
            for split, losses in (("train", self.losses), ("dev", held_out))
            for key, (total, count, text) in _highest(losses, LISTED).items()
        ]
        with atomically(folder / SUSPECTS_FILE) as path:
            text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
            path.write_text(text, encoding="utf-8")
        logger.info(
            "transcripts worth checking, by highest loss: %s; more are in %s",
            ", ".join(f"{line['key']} ({line['loss']:.1f})" for line in lines[:NAMED_ON_SCREEN]),
            folder / SUSPECTS_FILE,
        )


def _highest(losses: Losses, count: int) -> Losses:
    return dict(heapq.nlargest(count, losses.items(), lambda item: item[1][0] / item[1][1]))
