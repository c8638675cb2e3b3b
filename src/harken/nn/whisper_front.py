"""Whisper's front end: two convolutions, and a table of absolute positions."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.nn.layers import WindowedLinear

POSITIONS = 1500


class WhisperFront(nn.Module):
    window, stride = 5, 2
    positions: Tensor

    def __init__(self, bins: int, width: int) -> None:
        super().__init__()
        self.first = WindowedLinear(bins, width, kernel=3, stride=1)
        self.second = WindowedLinear(width, width, kernel=3, stride=2)
        self.register_buffer("positions", torch.zeros(POSITIONS, width))

    def forward(self, features: Tensor, lengths: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
        """For streams: it pads nothing, and positions start again when the table ends."""
        x = functional.gelu(self.second(functional.gelu(self.first(features))))
        places = (seen[:, None] + torch.arange(x.shape[1], device=x.device)) % POSITIONS
        lengths = ((lengths - self.window) // self.stride + 1).clamp(min=0)
        return x + functional.embedding(places, self.positions), lengths

    def as_trained(self, features: Tensor) -> Tensor:
        """(batch, 2 * POSITIONS, bins) -> (batch, POSITIONS, width), with Whisper's padding."""
        for convolution in (self.first, self.second):
            features = functional.gelu(convolution(functional.pad(features, (0, 0, 1, 1))))
        return features + self.positions
