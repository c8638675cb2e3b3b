"""The transducer's predictors. `forward` reads whole sentences, and `step` one more token."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.nn import recurrent
from harken.nn.layers import ACTIVATIONS, Activation


class LstmPredictor(nn.Module):
    def __init__(self, units: int, embedding: int, width: int, layers: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(units, embedding)
        self.lstm = nn.LSTM(embedding, width, layers, batch_first=True)
        self.state_size = recurrent.state_size(self.lstm)

    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, tokens) -> (batch, tokens, width)"""
        return recurrent.run_layers(self.lstm, self.embedding(tokens))

    def step(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return recurrent.step(self.lstm, self.embedding(tokens), state)


class StatelessPredictor(nn.Module):
    """Sees the last two tokens, so all that it keeps is the embedding of one."""

    def __init__(self, units: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(units, width)
        self.mix = nn.Linear(2 * width, width)
        self.state_size = width

    def forward(self, tokens: Tensor) -> Tensor:
        before = functional.pad(self.embedding(tokens[:, :-1]), (0, 0, 1, 0))
        return self.step(tokens, before)[0]

    def step(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        embedded = self.embedding(tokens)
        return self.mix(torch.cat([state, embedded], dim=-1)).relu(), embedded


class WindowPredictor(nn.Module):
    """WeNet's two stateless predictors, over the last `context` tokens.

    Its `conv` sums their embeddings through a kernel. Its `embedding` weighs each by its
    likeness to the kernel's row, and has a linear layer after the sum.
    """

    def __init__(
        self, units: int, width: int, context: int, activation: Activation, attends: bool
    ) -> None:
        super().__init__()
        self.context, self.width, self.attends = context, width, attends
        self.embedding = nn.Embedding(units, width)
        self.kernel = nn.Parameter(torch.randn(context, 1, width) * context**-0.5)
        self.bias = nn.Parameter(torch.zeros(width))
        self.mix = nn.Linear(width, width, bias=False) if attends else nn.Identity()
        self.output = nn.Sequential(nn.LayerNorm(width), ACTIVATIONS[activation]())
        self.state_size = (context - 1) * width

    def forward(self, tokens: Tensor) -> Tensor:
        embedded = functional.pad(self.embedding(tokens), (0, 0, self.context - 1, 0))
        return self._read(embedded.unfold(1, self.context, 1).mT)

    def step(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        window = torch.cat([state, self.embedding(tokens)], dim=-1)
        predicted = self._read(window.unflatten(-1, (self.context, self.width)))
        return predicted, window[..., self.width :]

    def _read(self, window: Tensor) -> Tensor:
        """(..., context, width) -> (..., width)"""
        terms = window * self.kernel[:, 0]
        if self.attends:
            terms = window * terms.sum(dim=-1, keepdim=True)
        predicted: Tensor = self.output(self.mix(terms.sum(dim=-2)) + self.bias)
        return predicted
