"""Multi-head attention, for encoders and decoders. Keys and values belong to the caller."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.nn.positions import rotate


def split_heads(x: Tensor, head_width: int) -> Tensor:
    """(batch, time, heads * head_width) -> (batch, heads, time, head_width)"""
    return x.reshape(*x.shape[:2], x.shape[2] // head_width, head_width).transpose(1, 2)


def merge_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


def attention_weights(queries: Tensor, keys: Tensor, bias: Tensor | None) -> Tensor:
    """(batch, heads, queries, keys)"""
    scores = (queries * queries.shape[-1] ** -0.5) @ keys.transpose(2, 3)
    return torch.softmax(scores if bias is None else scores + bias.to(scores.dtype), dim=-1)


def attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
    """(batch, heads, time, head_width) -> (batch, time, heads * head_width)"""
    if bias is None and torch.onnx.is_in_onnx_export():
        # Without a mask, ONNX Runtime has a kernel that never holds all the scores.
        inputs = [merge_heads(part) for part in (queries, keys, values)]
        return torch.onnx.ops.symbolic(
            "com.microsoft::MultiHeadAttention",
            inputs,
            {"num_heads": queries.shape[1]},
            dtype=queries.dtype,
            shape=inputs[0].shape,
            version=1,
        )
    if queries.is_cuda:
        mask = None if bias is None else bias.to(keys.dtype)
        mixed = functional.scaled_dot_product_attention(queries, keys, values, mask)
    else:  # On CPUs the fused kernel is the slower one, several times over in bf16.
        mixed = attention_weights(queries, keys, bias) @ values
    return merge_heads(mixed)


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.head_width = heads, width // heads
        self.norm = nn.LayerNorm(width)
        self.project = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)

    def forward(
        self,
        x: Tensor,
        bias: Tensor | None,
        rotation: tuple[Tensor, Tensor] | None,
        *past: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the output, and the past keys and values with the new ones appended."""
        projected = split_heads(self.project(self.norm(x)), self.head_width)
        queries_and_keys, values = projected.split([2 * self.heads, self.heads], dim=1)
        if rotation is not None:
            queries_and_keys = rotate(queries_and_keys, rotation)
        queries, keys = queries_and_keys.split(self.heads, dim=1)
        if past:
            keys = torch.cat([past[0].to(keys.dtype), keys], dim=2)
            values = torch.cat([past[1].to(values.dtype), values], dim=2)
        return self.output(attend(queries, keys, values, bias)), keys, values


class CrossAttention(nn.Module):
    def __init__(self, width: int, memory_width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.head_width = heads, width // heads
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(memory_width, 2 * width)
        self.output = nn.Linear(width, width)

    def remember(self, memory: Tensor) -> tuple[Tensor, Tensor]:
        """The keys and values of (batch, frames, memory_width), which all steps share."""
        keys, values = split_heads(self.key_value(memory), self.head_width).split(self.heads, 1)
        return keys, values

    def forward(
        self, x: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return the output, and the weights (batch, heads, tokens, frames)."""
        weights = attention_weights(
            split_heads(self.query(self.norm(x)), self.head_width), keys, bias
        )
        return self.output(merge_heads(weights @ values)), weights
