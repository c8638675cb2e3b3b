"""What each position may attend to."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

UNLIMITED = 1 << 30
# Finite, so that a padding row that may see nothing does not become NaN.
HIDDEN = -1e4


class Chunking(NamedTuple):
    """In frames. They are tensors so that an exported graph takes them as inputs."""

    size: Tensor
    left: Tensor

    @classmethod
    def of(cls, size: int = UNLIMITED, left: int = UNLIMITED) -> Self:
        return cls(torch.tensor(size), torch.tensor(left))


def valid_positions(lengths: Tensor, size: int) -> Tensor:
    """(batch,) -> (batch, size)"""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


def chunk_mask(
    lengths: Tensor, seen: Tensor, frames: int, cached: int, chunking: Chunking
) -> Tensor:
    """(batch, frames, cached + frames): a frame sees its own chunk and the left context.

    Positions count from the first new frame, so the cache has the negative ones. Only the last
    `seen` of those are real.
    """
    queries = torch.arange(frames, device=lengths.device)[:, None]
    keys = torch.arange(cached + frames, device=lengths.device) - cached
    chunk_start = queries - queries % chunking.size
    in_reach = (keys >= chunk_start - chunking.left) & (keys < chunk_start + chunking.size)
    real = (keys >= -seen[:, None]) & (keys < lengths[:, None])
    return in_reach & real[:, None]


def visible_ahead(mask: Tensor, distance: int) -> Tensor:
    """(batch, frames, 1): whether `chunk_mask` lets each frame see the one `distance` later."""
    batch, frames, keys = mask.shape
    targets = torch.arange(frames, device=mask.device) + keys - frames + distance
    padded = functional.pad(mask.float(), (0, distance))
    return padded.gather(2, targets[None, :, None].expand(batch, -1, -1))


def attention_bias(visible: Tensor) -> Tensor:
    """(batch, queries, keys) of booleans -> (batch, 1, queries, keys) to add to the scores."""
    return torch.where(visible, 0.0, HIDDEN)[:, None]
