"""wav2vec 2.0's front end: convolutions over the samples, and one that stands for positions."""

import math
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from harken.nn.layers import WindowedLinear
from harken.nn.masks import valid_positions
from harken.settings import Settings

SAMPLE_VARIANCE_FLOOR = 1e-7


class WaveformConfig(Settings):
    channels: tuple[PositiveInt, ...] = 7 * (512,)
    kernels: tuple[PositiveInt, ...] = (10, 3, 3, 3, 3, 2, 2)
    strides: tuple[PositiveInt, ...] = (5, 2, 2, 2, 2, 2, 2)
    norm: Literal["time", "channels"] = "time"
    """Over time after the first convolution, or over the channels after each."""
    standardises: bool = True
    position_kernel: PositiveInt = 128
    position_groups: PositiveInt = 16


class Wav2Vec2Front(nn.Module):
    """Whatever it sums over time leaves out the padding, so a row does not depend on its batch."""

    def __init__(self, config: WaveformConfig, width: int) -> None:
        super().__init__()
        self.config = config
        sizes = zip((1, *config.channels), config.channels, config.kernels, config.strides)  # noqa: B905
        self._convolutions = [WindowedLinear(*size) for size in sizes]
        self.convolutions = nn.ModuleList(self._convolutions)
        normed = config.channels[:1] if config.norm == "time" else config.channels
        self._norms = [nn.LayerNorm(channels) for channels in normed]
        self.norms = nn.ModuleList(self._norms)
        self.norm = nn.LayerNorm(config.channels[-1])
        self.project = nn.Linear(config.channels[-1], width)
        kernel, groups = config.position_kernel, config.position_groups
        self.positions = nn.Conv1d(width, width, kernel, padding=kernel // 2, groups=groups)
        self.stride = math.prod(config.strides)
        self.window = 1 + sum(
            (size - 1) * math.prod(config.strides[:n]) for n, size in enumerate(config.kernels)
        )

    def forward(self, samples: Tensor, lengths: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, samples, 1) -> (batch, frames, width). It cannot stream, so `seen` is 0."""
        by_time = self.config.norm == "time"
        with torch.autocast(samples.device.type, enabled=False):
            x = samples
            if self.config.standardises:
                x, shares = _centred(x, lengths)
                x = x * (shares @ x.square() + SAMPLE_VARIANCE_FLOOR).rsqrt()
            if by_time:
                x = functional.gelu(self._first_normed_over_time(x, lengths))
        for index in range(by_time, len(self._convolutions)):
            x = self._convolutions[index](x)
            x = functional.gelu(x if by_time else self._norms[index](x))
        lengths = ((lengths - self.window) // self.stride + 1).clamp(min=0)
        x = self.project(self.norm(x)) * valid_positions(lengths, x.shape[1])[..., None]
        places = self.positions(x.transpose(1, 2))[..., : x.shape[1]]  # (batch, width, frames)
        return x + functional.gelu(places.transpose(1, 2)), lengths

    def _first_normed_over_time(self, samples: Tensor, lengths: Tensor) -> Tensor:
        """The layer is linear, so the statistics of its wide output follow from its windows'."""
        first, norm = self._convolutions[0], self._norms[0]
        counts = (lengths - first.kernel) // first.stride + 1
        windows, shares = _centred(first.windows(samples), counts)  # (batch, time, kernel)
        # In doubles, because the variance of a filter that passes little is a small difference.
        exact, filters = windows.double(), first.weight.T.double()
        covariance = (exact.mT * shares.double()) @ exact
        variance = ((covariance @ filters) * filters).sum(dim=1, keepdim=True).float()
        return windows @ (first.weight.T * norm.weight * (variance + norm.eps).rsqrt()) + norm.bias


def _centred(x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """(batch, time, width) less its mean, and the weights (batch, 1, time) that take a mean."""
    shares = (valid_positions(lengths, x.shape[1]) / lengths.clamp(min=1)[:, None])[:, None]
    return x - shares @ x, shares
