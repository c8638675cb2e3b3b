"""A new head, for `model/`: which units an utterance has, in any order."""

import torch
from torch import Tensor
from torch.nn import functional

from harken.data.batch import Batch
from harken.model.head import Graph, Head, Input, Term
from harken.nn.layers import UnitOutput
from harken.nn.masks import valid_positions
from harken.settings import Settings


class BagConfig(Settings):
    weight: float = 0.1


class BagHead(Head):
    def __init__(self, config: BagConfig, width: int, units: int) -> None:
        super().__init__()
        self.weight, self.output = config.weight, UnitOutput(width, units)

    def loss(self, frames: Tensor, lengths: Tensor, batch: Batch) -> dict[str, Term]:
        heard = valid_positions(lengths, frames.shape[1])[..., None]
        logits = self.output(frames).float().where(heard, -1e4).amax(dim=1)  # (batch, units)
        present = torch.zeros_like(logits).scatter_(1, batch.targets, 1.0)
        losses = functional.binary_cross_entropy_with_logits(logits, present, reduction="none")
        return {"bag": Term(self.weight, losses[:, 1:].sum(dim=1))}  # The padding is unit 0.

    def graphs(self) -> dict[str, Graph]:
        frames = Input(torch.zeros(5, self.output.in_features), ("frames",))
        return {"bag": Graph(lambda frames: [self.output(frames).sigmoid()], {"frames": frames})}
