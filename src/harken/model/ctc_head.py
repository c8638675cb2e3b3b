"""The CTC head: a distribution over the units for each frame."""

import torch
from pydantic import PositiveFloat
from torch import Tensor
from torch.nn import functional

from harken.data.batch import Batch
from harken.losses.ctc import ctc_loss
from harken.model.head import Graph, Head, Input, Term
from harken.nn.layers import UnitOutput
from harken.settings import Settings
from harken.text.units import BLANK


class CtcConfig(Settings):
    weight: PositiveFloat = 0.3


class CtcHead(Head):
    def __init__(self, config: CtcConfig, width: int, units: int) -> None:
        super().__init__()
        self.weight = config.weight
        self.output = UnitOutput(width, units)

    def forward(self, frames: Tensor) -> Tensor:
        return functional.log_softmax(self.output(frames).float(), dim=-1)

    def loss(self, frames: Tensor, lengths: Tensor, batch: Batch) -> dict[str, Term]:
        # Sped up, an utterance that only just fits may no longer, and is then passed over.
        loss = ctc_loss(self(frames), batch.targets, lengths, batch.target_lengths, BLANK)
        return {"ctc": Term(self.weight, loss)}

    def graphs(self) -> dict[str, Graph]:
        frames = Input(torch.zeros(5, self.output.in_features), ("frames",))
        return {"ctc": Graph(lambda frames: [self(frames)], {"frames": frames})}
