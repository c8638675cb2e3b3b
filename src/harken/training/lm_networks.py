"""The neural language models. `forward` reads whole sentences, and `step` one more token."""

from abc import ABC, abstractmethod
from typing import Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from harken.model.head import Graph, Input
from harken.nn import recurrent
from harken.nn.attention import SelfAttention
from harken.nn.layers import FeedForward, Residual, UnitOutput
from harken.nn.masks import attention_bias
from harken.nn.positions import Sinusoids
from harken.settings import Settings

HEAD_WIDTH = 32
HISTORY = 31
"""The earlier tokens that a Transformer's layer attends to. It gives its state one size."""
DROPOUT = 0.1


class NetworkConfig(Settings):
    kind: Literal["lstm", "transformer"]
    width: int = Field(256, gt=0, multiple_of=HEAD_WIDTH)
    layers: PositiveInt | None = None
    max_epochs: PositiveFloat = 20
    max_minutes: PositiveFloat = 10

    def new_network(self, units: int) -> Network:
        if self.kind == "lstm":
            return LstmNetwork(units, self.width, self.layers or 2)
        return TransformerNetwork(units, self.width, self.layers or 4)


class Network(nn.Module, ABC):
    state_size: int

    def __init__(self, units: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(units, width)
        self.output = nn.Sequential(nn.LayerNorm(width), UnitOutput(width, units))

    @abstractmethod
    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, tokens) -> the logits (batch, tokens, units) of what follows each."""

    @abstractmethod
    def advance(self, x: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, width) and (batch, state_size), which starts as zeros -> the same."""

    def step(self, tokens: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        x, states = self.advance(self.embedding(tokens), states)
        return self.output(x).log_softmax(dim=-1), states

    def graph(self) -> Graph:
        tokens = Input(torch.zeros(2, dtype=torch.long), ("batch",))
        states = Input(torch.zeros(2, self.state_size), ("batch",))
        return Graph(self.step, {"tokens": tokens, "states": states})


class LstmNetwork(Network):
    def __init__(self, units: int, width: int, layers: int) -> None:
        super().__init__(units, width)
        self.dropout = nn.Dropout(DROPOUT)
        self.lstm = nn.LSTM(width, width, layers, batch_first=True)
        self.state_size = recurrent.state_size(self.lstm)

    def forward(self, tokens: Tensor) -> Tensor:
        x = recurrent.run_layers(self.lstm, self.dropout(self.embedding(tokens)))
        logits: Tensor = self.output(self.dropout(x))
        return logits

    def advance(self, x: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        return recurrent.step(self.lstm, x, states)


class TransformerNetwork(Network):
    """A state is the count of tokens read, then each layer's last keys and values."""

    def __init__(self, units: int, width: int, layers: int) -> None:
        super().__init__(units, width)
        self.heads = width // HEAD_WIDTH
        self.add, self.rotary = Residual(DROPOUT), Sinusoids(HEAD_WIDTH)
        self.attentions = nn.ModuleList(SelfAttention(width, self.heads) for _ in range(layers))
        self.feed_forwards = nn.ModuleList(
            FeedForward(width, 4 * width, "relu", bias=False) for _ in range(layers)
        )
        self.cache_sizes = [HISTORY * width] * (2 * layers)
        self.state_size = 1 + sum(self.cache_sizes)

    def forward(self, tokens: Tensor) -> Tensor:
        positions = torch.arange(tokens.shape[1], device=tokens.device)[None]
        ages = positions[:, :, None] - positions[:, None]  # (1, queries, keys)
        x, _ = self._layers(self.embedding(tokens), positions, (ages >= 0) & (ages <= HISTORY), [])
        logits: Tensor = self.output(x)
        return logits

    def advance(self, x: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        seen, *caches = states.split([1, *self.cache_sizes], dim=1)
        past = [cache.unflatten(1, (self.heads, HISTORY, HEAD_WIDTH)) for cache in caches]
        visible = torch.arange(HISTORY, -1, -1, device=x.device) <= seen[:, None]
        x, present = self._layers(x[:, None], seen.long(), visible, past)
        return x[:, 0], torch.cat([seen + 1, *(p[:, :, 1:].flatten(1) for p in present)], dim=1)

    def _layers(
        self, x: Tensor, positions: Tensor, visible: Tensor, past: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        bias, rotation, present = attention_bias(visible), self.rotary.rotation(positions), []
        for index, attention in enumerate(self.attentions):
            attended, *kept = attention(x, bias, rotation, *past[2 * index : 2 * index + 2])
            x = self.add(x, attended)
            x = self.add(x, self.feed_forwards[index](x))
            present += kept
        return x, present
