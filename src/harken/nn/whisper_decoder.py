"""Whisper's decoder: Harken's blocks, with learnt positions and a prompt."""

from collections.abc import Sequence

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from harken.nn.decoder import DecoderBlock
from harken.nn.encoder import BlockConfig
from harken.nn.layers import UnitOutput
from harken.nn.masks import attention_bias
from harken.nn.pretrained import PretrainedConfig
from harken.settings import Settings


class WhisperShape(Settings):
    encoder: PretrainedConfig
    mel_bins: PositiveInt
    layers: PositiveInt
    heads: PositiveInt
    feed_forward: PositiveInt
    positions: PositiveInt
    units: PositiveInt
    languages: tuple[str, ...]
    """None for an English-only model, whose prompt has neither language nor task."""
    alignment_heads: tuple[tuple[int, int], ...]
    """The layer and number of each head whose attention follows the speech."""


class WhisperDecoder(nn.Module):
    start: Tensor
    """The embeddings of the prompt's first token, and of its task."""
    languages: Tensor
    first_bias: Tensor
    """Added to the logits of the first unit."""

    def __init__(self, shape: WhisperShape) -> None:
        super().__init__()
        self.shape, width = shape, shape.encoder.width
        sizes = {"width": width, "heads": shape.heads, "feed_forward": shape.feed_forward}
        block = BlockConfig(activation="gelu", feed_forward_bias=True, **sizes)
        self.layers = [DecoderBlock(block, width) for _ in range(shape.layers)]
        self.blocks = nn.ModuleList(self.layers)
        self.embedding = nn.Embedding(shape.units, width)
        self.positions = nn.Embedding(shape.positions, width)
        self.norm, self.output = nn.LayerNorm(width), UnitOutput(width, shape.units)
        self.register_buffer("start", torch.zeros(2, width))
        self.register_buffer("languages", torch.zeros(len(shape.languages), width))
        self.register_buffer("first_bias", torch.zeros(shape.units))

    def remember(self, frames: Tensor) -> list[Tensor]:
        return [part for block in self.layers for part in block.cross_attention.remember(frames)]

    def prompt(self, language: Tensor, *memory: Tensor) -> list[Tensor]:
        """The past after all of the prompt but its last token. A language of -1 is detected."""
        start, task = self.start[:, None, None].expand(-1, language.shape[0], -1, -1).unbind()
        visible = torch.ones(1, 3, 3, dtype=torch.bool).tril()
        x, _, past = self._read(start, visible[:, :1, :1], (), memory)
        if self.shape.languages:
            detected = (self.norm(x[:, 0]) @ self.languages.T).argmax(dim=1)
            chosen = self.languages[torch.where(language < 0, detected, language)]
            _, _, past = self._read(
                torch.cat([chosen[:, None], task], 1), visible[:, 1:], past, memory
            )
        return past

    def step(self, tokens: Tensor, visible: Tensor, lengths: Tensor, *kept: Tensor) -> list[Tensor]:
        """As the attention head's. Every frame is seen, whatever `lengths` says."""
        memory, past = kept[: len(kept) // 2], kept[len(kept) // 2 :]
        x, attention, present = self._read(self.embedding(tokens), visible, past, memory)
        first = visible.sum(dim=2, keepdim=True) == (4 if self.shape.languages else 2)
        logits = self.output(self.norm(x)) + first * self.first_bias
        heads = [attention[layer][:, head] for layer, head in self.shape.alignment_heads]
        return [logits.log_softmax(dim=-1), torch.stack(heads).mean(dim=0), *present]

    def _read(
        self, x: Tensor, visible: Tensor, past: Sequence[Tensor], memory: Sequence[Tensor]
    ) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        x = x + self.positions((visible.sum(dim=2) - 1).clamp(0, self.shape.positions - 1))
        bias, attention, present = attention_bias(visible), [], []
        for index, block in enumerate(self.layers):
            own = slice(2 * index, 2 * index + 2)
            x, weights, kept = block(x, bias, None, past[own], memory[own], None)
            attention.append(weights)
            present += kept
        return x, attention, present
