"""The convolutional front end, which lowers the frame rate."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from harken.errors import HarkenError

# The (kernel, stride) of each convolution, by subsampling factor.
LAYOUTS: dict[int, tuple[tuple[int, int], ...]] = {
    1: (),
    2: ((3, 2), (3, 1)),
    4: ((3, 2), (3, 2)),
    6: ((3, 2), (5, 3)),
    8: ((3, 2), (3, 2), (3, 2)),
}


class Front(nn.Module):
    """It has no padding and no state: output `t` depends on `window` inputs from `t * stride`."""

    def __init__(self, bins: int, factor: int) -> None:
        super().__init__()
        self.layout, self.window, self.stride, self.bins = LAYOUTS[factor], 1, 1, bins
        for kernel, stride in self.layout:
            self.window += (kernel - 1) * self.stride
            self.stride *= stride
            self.bins = (self.bins - kernel) // stride + 1
        if self.bins < 1:
            raise HarkenError(f"encoder.subsampling={factor} needs more features in a frame")

    def frames_in(self, lengths: Tensor) -> Tensor:
        return torch.clamp((lengths - self.window) // self.stride + 1, min=0)


class Subsampling(Front):
    def __init__(self, bins: int, channels: Sequence[int], width: int, factor: int) -> None:
        super().__init__(bins, factor)
        self.convolutions = nn.Sequential()
        previous = 1
        for index, (kernel, stride) in enumerate(self.layout):
            count = channels[min(index, len(channels) - 1)]
            self.convolutions.extend([nn.Conv2d(previous, count, kernel, stride), nn.ReLU()])
            previous = count
        self.project = nn.Linear(self.bins * previous, width)

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        # (batch, 1, time, bins), laid out channels-last, which is the faster way to convolve.
        maps = self.convolutions(features[..., None].permute(0, 3, 1, 2))
        frames = self.project(maps.permute(0, 2, 3, 1).flatten(2))  # (batch, time, width)
        return frames, self.frames_in(lengths)
