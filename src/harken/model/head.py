"""What a head gives to training, and to decoding."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import NamedTuple

import torch
from torch import Tensor, nn

from harken.data.batch import Batch
from harken.nn.layers import UnitOutput


class Term(NamedTuple):
    """One part of the loss."""

    weight: float
    value: Tensor
    """(batch,)"""


def total_loss(terms: dict[str, Term]) -> Tensor:
    """(batch,)"""
    return torch.stack([term.weight * term.value for term in terms.values()]).sum(dim=0)


class Input(NamedTuple):
    """An example of a graph's input. Axes with a name are dynamic; theirs must be 2 or more."""

    example: Tensor
    axes: tuple[str | None, ...] = ()

    def shape(self) -> tuple[int | str, ...]:
        return tuple(name or size for name, size in zip_longest(self.axes, self.example.shape))


class Graph(NamedTuple):
    """A function of tensors that the PyTorch back end calls and that export traces."""

    function: Callable[..., Sequence[Tensor]]
    inputs: dict[str, Input]


class Head(nn.Module, ABC):
    def unit_weights(self) -> list[Tensor]:
        return [m.weight for m in self.modules() if isinstance(m, nn.Embedding | UnitOutput)]

    @abstractmethod
    def loss(self, frames: Tensor, lengths: Tensor, batch: Batch) -> dict[str, Term]: ...

    @abstractmethod
    def graphs(self) -> dict[str, Graph]: ...
