"""The layers in which WeNet's encoder differs from Harken's own."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.nn.attention import SelfAttention, attend, split_heads
from harken.nn.layers import ACTIVATIONS, Activation, CausalConvolution
from harken.nn.subsampling import Front
from harken.settings import Settings

# So few at a time keep the first convolution's output in the CPU's cache.
BAND_BINS = 2


class WenetLayout(Settings):
    """`harken import-wenet` fills it in."""

    positions: Literal["keys", "input"] = "keys"
    """Where absolute positions are added: WeNet's `rel_pos`, or its `abs_pos`."""
    convolution_norm: bool = True
    """A layer norm. A batch norm is folded into the kernel instead."""


class WideSubsampling(Front):
    """Convolutions as wide as the encoder, as matrix products, which int8 can take."""

    picks: Tensor
    constant: Tensor

    def __init__(self, bins: int, width: int, factor: int) -> None:
        super().__init__(bins, factor)
        first, *others = (kernel**2 for kernel, _ in self.layout)
        # Its bias is the weight of a constant input, which saves a pass over the largest tensor.
        self.first = nn.Linear(first + 1, width, bias=False)
        picks, side = torch.eye(first + 1), self.layout[0][0]
        self.register_buffer("picks", picks[:, :-1].view(-1, 1, side, side).clone(), False)
        self.register_buffer("constant", picks[-1].clone(), False)
        self.others = nn.ModuleList(nn.Linear(area * width, width) for area in others)
        self.project = nn.Linear(self.bins * width, width)

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        stride = self.layout[0][1]
        patches = functional.conv2d(features[:, None], self.picks, self.constant, stride)
        patches = patches.permute(0, 2, 3, 1)  # (batch, time, bins, kernel * kernel + 1)
        # Gathering for the second convolution is cheapest now, while each place has few numbers.
        x = _patches(patches, *self.layout[1]).unflatten(3, (-1, patches.shape[3]))
        bands = [self.others[0](self.first(b).flatten(3).relu()) for b in x.split(BAND_BINS, 2)]
        x = torch.cat(bands, dim=2)  # (batch, time, bins, width)
        for layer, (kernel, stride) in zip(list(self.others)[1:], self.layout[2:], strict=True):
            x = layer(_patches(x, kernel, stride).relu())
        return self.project(x.flatten(2).relu()), self.frames_in(lengths)


def _patches(maps: Tensor, kernel: int, stride: int) -> Tensor:
    """(batch, time, bins, channels) -> (batch, windows, windows, kernel * kernel * channels)"""
    counts, offsets = [], torch.arange(kernel, device=maps.device)
    for axis in (1, 2):
        counts.append((maps.shape[axis] - kernel) // stride + 1)
        starts = stride * torch.arange(counts[-1], device=maps.device)
        maps = maps.index_select(axis, (starts[:, None] + offsets).flatten())
    rows = maps.view(maps.shape[0], counts[0], kernel, counts[1], kernel * maps.shape[3])
    return rows.transpose(2, 3).flatten(3)


class KeyedAttention(SelfAttention):
    """WeNet's `rel_pos` attention, which has no relative shift: (q + u)k + (q + v)p.

    That is (q + u)(k + p) + (v - u)p. So each key takes in its position once, before it is
    cached, and carries the last term in one more channel, which is 1 in every query.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads)
        self.key_width, self.sizes = self.head_width + 1, [width + heads, width + heads, width]
        self.project = nn.Linear(width, sum(self.sizes))
        self.position = nn.Linear(width, width + heads, bias=False)

    def forward(  # type: ignore[override]
        self, x: Tensor, bias: Tensor | None, positions: Tensor, *past: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        queries, keys, values = self.project(self.norm(x)).split(self.sizes, dim=2)
        keys = split_heads(keys + self.position(positions), self.key_width)
        keys = torch.cat([past[0].to(keys.dtype), keys], dim=2)
        values = torch.cat([past[1].to(values.dtype), split_heads(values, self.head_width)], dim=2)
        attended = attend(split_heads(queries, self.key_width), keys, values, bias)
        return self.output(attended), keys, values


class OffsetConvolution(CausalConvolution):
    """WeNet pads before the gate, so what precedes a stream is not zero but the gated bias.

    With that taken off every frame, and its effect added to the kernel's bias, it is zero.
    """

    def __init__(
        self, width: int, kernel: int, taps_ahead: int, activation: Activation, norm: bool
    ) -> None:
        super().__init__(width, kernel, taps_ahead)
        self.offset = nn.Parameter(torch.zeros(width))
        self.output[1] = ACTIVATIONS[activation]()
        if not norm:
            self.output[0] = nn.Identity()

    def gate(self, x: Tensor) -> Tensor:
        gated = super().gate(x)
        return gated - self.offset.to(gated.dtype)
