"""What a head gives to training, and to decoding."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import NamedTuple

import torch
from torch import Tensor, nn

from harken.bundle import UNKNOWN_SPEAKER, EncoderSpec
from harken.data.batch import Batch
from harken.nn.encoder import EncoderState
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


def graph_shapes(graphs: dict[str, Graph]) -> dict[str, dict[str, tuple[int | str, ...]]]:
    return {
        name: {key: value.shape() for key, value in graph.inputs.items()}
        for name, graph in graphs.items()
    }


def offline_encoder(rate: int, window: int, stride: int, seconds: float, pads: bool) -> EncoderSpec:
    """A pretrained one, which takes pieces of up to `seconds` and remembers nothing of the last."""
    return EncoderSpec(
        sample_rate=rate,
        streams=False,
        window=window,
        stride=stride,
        look_ahead=window - stride,
        tail=0,
        caches=(),
        piece_seconds=seconds,
        pads=pads,
    )


def encoder_inputs(spec: EncoderSpec) -> dict[str, Input]:
    """What the runtime gives every encoder."""
    samples = spec.samples_for(9)
    state = EncoderState.empty(spec.caches, 2, torch.device("cpu"), cached=5)
    inputs = {
        "samples": Input(torch.zeros(2, samples), ("batch", "samples")),
        "lengths": Input(torch.tensor([samples, samples]), ("batch",)),
        "chunk": Input(torch.tensor(4)),
        "left": Input(torch.tensor(3)),
        "speakers": Input(torch.tensor([0, UNKNOWN_SPEAKER]), ("batch",)),
        "seen": Input(state.seen, ("batch",)),
    }
    for index, (cache, example) in enumerate(zip(spec.caches, state.caches, strict=True)):
        axes = ("batch", None, None if cache.frames else "cached")
        inputs[f"cache_{index}"] = Input(example, axes)
    return inputs


class Head(nn.Module, ABC):
    def unit_weights(self) -> list[Tensor]:
        return [m.weight for m in self.modules() if isinstance(m, nn.Embedding | UnitOutput)]

    @abstractmethod
    def loss(self, frames: Tensor, lengths: Tensor, batch: Batch) -> dict[str, Term]: ...

    @abstractmethod
    def graphs(self) -> dict[str, Graph]: ...
