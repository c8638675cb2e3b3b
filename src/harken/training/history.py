"""A run's figures at each validation, as its log and its checkpoints hold them."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from harken.training.checkpoints import Score
from harken.training.diagnosis import Record
from harken.training.update import Outcome


@dataclass
class Stretch:
    """Sums over some steps."""

    totals: Counter[str] = field(default_factory=Counter)

    def add(self, outcome: Outcome) -> None:
        self.totals.update(outcome.terms | {"loss": sum(outcome.losses), "labels": outcome.labels})

    def take(self) -> dict[str, float]:
        """Each loss per label. It starts anew."""
        totals, self.totals = self.totals, Counter()
        labels = totals.pop("labels", 1)
        return {name: round(total / labels, 4) for name, total in totals.items()}


class History:
    def __init__(self, patience: int | None) -> None:
        self._patience = patience or math.inf
        self.lines: list[dict[str, Any]] = []
        self.records: list[Record] = []
        self._lowest_cer = self._lowest_loss = math.inf
        self._since_better = 0

    @property
    def has_stalled(self) -> bool:
        return self._since_better >= self._patience

    def add(self, line: dict[str, Any]) -> None:
        score = Score(**line["validation"])
        self.lines.append(line)
        self.records.append(Record(line["train"].get("loss", math.inf), score))
        better = score.cer < self._lowest_cer or score.loss < self._lowest_loss
        self._since_better = 0 if better else self._since_better + 1
        self._lowest_cer = min(self._lowest_cer, score.cer)
        self._lowest_loss = min(self._lowest_loss, score.loss)
