"""The parts of a block other than attention."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

Activation = Literal["silu", "relu", "gelu"]
ACTIVATIONS = {"silu": nn.SiLU, "relu": nn.ReLU, "gelu": nn.GELU}


class Residual(nn.Module):
    """Adds a branch to (batch, time, width), with dropout.

    The mask is shared along time, because on a CPU drawing one number for every element costs
    more than the branch's matrix products.
    """

    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.keep = 1 - dropout

    def forward(self, x: Tensor, branch: Tensor) -> Tensor:
        if not self.training or self.keep == 1:
            return x + branch
        mask = torch.rand(x.shape[0], 1, x.shape[2], device=x.device) < self.keep
        return x + branch * (mask.to(branch.dtype) / self.keep)


class UnitOutput(nn.Linear):
    """A head's last layer, with one row for each unit."""


class WindowedLinear(nn.Linear):
    """A convolution over (batch, time, channels) as one matrix product, which int8 can take."""

    def __init__(self, channels: int, outputs: int, kernel: int, stride: int) -> None:
        super().__init__(kernel * channels, outputs)
        self.kernel, self.stride = kernel, stride

    def windows(self, x: Tensor) -> Tensor:
        """(batch, time, channels) -> (batch, windows, kernel * channels)"""
        count = (x.shape[1] - self.kernel) // self.stride + 1
        starts = self.stride * torch.arange(count, device=x.device)
        places = starts[:, None] + torch.arange(self.kernel, device=x.device)
        return x.index_select(1, places.flatten()).view(x.shape[0], count, self.in_features)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(self.windows(x))


class FeedForward(nn.Sequential):
    def __init__(self, width: int, hidden: int, activation: Activation, bias: bool) -> None:
        super().__init__(
            nn.LayerNorm(width),
            nn.Linear(width, hidden, bias),
            ACTIVATIONS[activation](),
            nn.Linear(hidden, width),
        )


class CausalConvolution(nn.Module):
    """The Conformer's convolution module, which never sees beyond its chunk.

    The kernel covers the past. Optional taps reach ahead as far as the attention mask does, which
    adds no latency, since a chunk arrives whole.
    """

    def __init__(self, width: int, kernel: int, taps_ahead: int) -> None:
        super().__init__()
        self.history = kernel - 1
        self.norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, 2 * width)
        # Two-dimensional, because PyTorch and ONNX Runtime have fast depthwise kernels only there.
        self.depthwise = nn.Conv2d(width, width, (1, kernel), groups=width)
        self.taps = nn.ParameterList(
            torch.empty(width).uniform_(-1, 1) * kernel**-0.5 for _ in range(taps_ahead)
        )
        self.output = nn.Sequential(nn.LayerNorm(width), nn.SiLU(), nn.Linear(width, width))

    def gate(self, x: Tensor) -> Tensor:
        return functional.glu(self.expand(self.norm(x)))

    def forward(self, x: Tensor, past: Tensor, ahead: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """`past` and the second result are the last gated inputs: (batch, 1, history, width).

        `ahead` has for each tap (batch, time, 1): whether the frame that far on may be seen.
        """
        current = self.gate(x)
        gated = torch.cat([past.to(current.dtype), current[:, None]], dim=2)
        mixed = self.depthwise(gated.permute(0, 3, 1, 2))  # (batch, width, 1, time)
        mixed = mixed.permute(0, 2, 3, 1).squeeze(1)  # (batch, time, width)
        for distance, (tap, visible) in enumerate(zip(self.taps, ahead, strict=True), start=1):
            later = functional.pad(current, (0, 0, 0, distance))[:, distance:]
            mixed = mixed + later * (tap * visible).to(later.dtype)
        return self.output(mixed), gated[:, :, -self.history :]
