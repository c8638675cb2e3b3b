"""Copies a checkpoint's weights into Harken's layers."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from harken.nn.attention import CrossAttention, SelfAttention
from harken.nn.layers import FeedForward


@dataclass(frozen=True)
class Weights:
    """Those whose names start with `prefix`."""

    tensors: dict[str, Tensor]
    prefix: str = ""

    def under(self, name: str) -> Self:
        return type(self)(self.tensors, f"{self.prefix}{name}.")

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self.tensors

    def __getitem__(self, name: str) -> Tensor:
        return self.tensors[self.prefix + name]

    def affine(self, name: str) -> tuple[Tensor, Tensor]:
        """A layer's weight and bias. A missing bias is zeros."""
        weight, bias = self[f"{name}.weight"], f"{name}.bias"
        return weight, self[bias] if bias in self else torch.zeros(len(weight))

    def fill(self, layer: nn.Module, *names: str) -> None:
        """Several layers become one, with their outputs in turn."""
        weights, biases = zip(*map(self.affine, names), strict=True)
        weight = torch.cat(weights)
        if weight.ndim == 3 and isinstance(layer, nn.Linear):
            weight = weight.mT.flatten(1)  # (outputs, channels, kernel) -> (outputs, windows)
        layer.load_state_dict({"weight": weight, "bias": torch.cat(biases)})

    def fill_attention(self, layer: SelfAttention | CrossAttention, name: str, norm: str) -> None:
        query, key, value, output = (f"{name}.{part}_proj" for part in ("q", "k", "v", "out"))
        if isinstance(layer, SelfAttention):
            self.fill(layer.project, query, key, value)
        else:
            self.fill(layer.query, query)
            self.fill(layer.key_value, key, value)
        self.fill(layer.output, output)
        self.fill(layer.norm, norm)

    def fill_feed_forward(self, layer: FeedForward, norm: str, first: str, second: str) -> None:
        for index, name in ((0, norm), (1, first), (3, second)):
            self.fill(layer[index], name)
