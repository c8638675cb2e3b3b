"""Position encodings that stay exact however long a stream runs."""

import math

import torch
from torch import Tensor, nn

PERIOD = 1 << 20
LONGEST_WAVELENGTH = 10_000
WENET_POSITIONS = 5000


class Sinusoids(nn.Module):
    """Every frequency makes a whole number of turns in PERIOD positions.

    So angles are reduced in integers, and are as precise after a year as in the first second.
    Keys can then be cached already rotated, where counting from the start of the cache would
    rotate all of them again for every chunk.
    """

    turns: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        frequencies = LONGEST_WAVELENGTH ** -(torch.arange(0, width, 2).double() / width)
        turns = (frequencies * PERIOD / math.tau).round().long()
        self.register_buffer("turns", turns, persistent=False)

    def angles(self, positions: Tensor) -> Tensor:
        """(...) -> (..., width / 2)"""
        return (positions[..., None] * self.turns % PERIOD).float() * (math.tau / PERIOD)

    def forward(self, positions: Tensor) -> Tensor:
        """(...) -> (..., width), to add to the inputs."""
        angles = self.angles(positions)
        return torch.cat([angles.sin(), angles.cos()], dim=-1)

    def rotation(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, time) -> two of (batch, 1, time, width), for `rotate`."""
        angles = self.angles(positions)[:, None]
        cos, sin = angles.cos(), angles.sin()
        return torch.cat([cos, cos], dim=-1), torch.cat([-sin, sin], dim=-1)


class AbsoluteSinusoids(nn.Module):
    """WeNet's table: sines and cosines in turn, rounded as there. Past its end it starts again."""

    frequencies: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        exponents = torch.arange(0, width, 2) * -(math.log(LONGEST_WAVELENGTH) / width)
        # Saved, so that weights which need it never fit a model with other positions.
        self.register_buffer("frequencies", exponents.exp())

    def forward(self, positions: Tensor) -> Tensor:
        """(...) -> (..., width)"""
        angles = (positions % WENET_POSITIONS)[..., None].float() * self.frequencies
        return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)


def rotate(x: Tensor, rotation: tuple[Tensor, Tensor]) -> Tensor:
    """Rotary encoding of (batch, heads, time, width): channel i pairs with i + width / 2."""
    cos, sin = rotation
    first, second = x.split(x.shape[-1] // 2, dim=-1)
    return x * cos.to(x.dtype) + torch.cat([second, first], dim=-1) * sin.to(x.dtype)
