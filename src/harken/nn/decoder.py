"""The Transformer decoder. A mask says which tokens precede which, so it reads trees too."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from harken.nn.attention import CrossAttention, SelfAttention
from harken.nn.encoder import BlockConfig
from harken.nn.layers import Residual, UnitOutput
from harken.nn.masks import attention_bias, valid_positions
from harken.nn.positions import AbsoluteSinusoids, Sinusoids


class DecoderBlock(nn.Module):
    def __init__(self, config: BlockConfig, memory_width: int) -> None:
        super().__init__()
        self.add = Residual(config.dropout)
        self.attention = SelfAttention(config.width, config.heads)
        self.cross_attention = CrossAttention(config.width, memory_width, config.heads)
        self.feed_forward = config.new_feed_forward()

    def forward(
        self,
        x: Tensor,
        bias: Tensor,
        rotation: tuple[Tensor, Tensor] | None,
        past: Sequence[Tensor],
        memory: Sequence[Tensor],
        memory_bias: Tensor | None,
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        attended, *present = self.attention(x, bias, rotation, *past)
        x = self.add(x, attended)
        heard, attention = self.cross_attention(x, *memory, memory_bias)
        x = self.add(x, heard)
        return self.add(x, self.feed_forward(x)), attention, present


class TransformerDecoder(nn.Module):
    def __init__(
        self,
        config: BlockConfig,
        layers: int,
        memory_width: int,
        units: int,
        absolute: bool = False,
    ) -> None:
        """With `absolute`, positions are only added to the tokens, as in WeNet."""
        super().__init__()
        self._absolute = absolute
        self.heads, self.head_width = config.heads, config.width // config.heads
        self.embedding = nn.Embedding(units, config.width)
        self.token_positions = (AbsoluteSinusoids if absolute else Sinusoids)(config.width)
        self.frame_positions = Sinusoids(memory_width)
        self.rotary = Sinusoids(self.head_width)
        self._blocks = [DecoderBlock(config, memory_width) for _ in range(layers)]
        self.blocks = nn.ModuleList(self._blocks)
        self.output = nn.Sequential(nn.LayerNorm(config.width), UnitOutput(config.width, units))

    def remember(self, frames: Tensor) -> list[Tensor]:
        """Each block's keys and values for the encoder's frames."""
        # A rotary encoder knows only relative positions; telling repeated words apart takes more.
        if not self._absolute:
            positions = torch.arange(frames.shape[1], device=frames.device)
            frames = frames + self.frame_positions(positions)
        return [part for block in self._blocks for part in block.cross_attention.remember(frames)]

    def empty_past(self, tokens: Tensor, size: int = 0) -> list[Tensor]:
        shape = (tokens.shape[0], self.heads, size, self.head_width)
        return [torch.zeros(shape, device=tokens.device) for _ in range(2 * len(self._blocks))]

    def forward(
        self,
        tokens: Tensor,
        visible: Tensor,
        past: Sequence[Tensor],
        memory: Sequence[Tensor],
        frame_lengths: Tensor,
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Return the logits (batch, tokens, units) of what follows each token, the last block's
        attention (batch, heads, tokens, frames), and the new past.

        `tokens` is (batch, tokens). `visible` is (batch, tokens, past + tokens): each token's
        history and itself.
        """
        positions = (visible.sum(dim=2) - 1).clamp(min=0)
        x = self.embedding(tokens) + self.token_positions(positions)
        bias = attention_bias(visible)
        rotation = None if self._absolute else self.rotary.rotation(positions)
        memory_bias = attention_bias(valid_positions(frame_lengths, memory[0].shape[2])[:, None])
        present: list[Tensor] = []
        for index, block in enumerate(self._blocks):
            own = slice(2 * index, 2 * index + 2)
            x, attention, kept = block(x, bias, rotation, past[own], memory[own], memory_bias)
            present += kept
        return self.output(x), attention, present
