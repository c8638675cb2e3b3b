"""WeNet's encoder weights, rearranged for Harken's layers. Constants are folded into them."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.importers.layers import Weights
from harken.nn.attention import SelfAttention
from harken.nn.encoder import Block, Encoder
from harken.nn.wenet import KeyedAttention, OffsetConvolution, WideSubsampling

NORM_EPSILON = 1e-5


def assign(layer: nn.Module, weight: Tensor, bias: Tensor | None = None) -> None:
    layer.load_state_dict({"weight": weight} | ({} if bias is None else {"bias": bias}))


def fill_encoder(encoder: Encoder, weights: Weights) -> None:
    assert isinstance(encoder.front, WideSubsampling)
    _fill_front(encoder.front, weights.under("embed"))
    for index, block in enumerate(encoder.blocks):
        assert isinstance(block, Block)
        _fill_block(block, weights.under(f"encoders.{index}"))
    weights.fill(encoder.norm, "after_norm")


def fill_self_attention(layer: SelfAttention, weights: Weights, norm: str) -> None:
    weights.fill(layer.norm, norm)
    own = weights.under("self_attn")
    own.fill(layer.output, "linear_out")
    if not isinstance(layer, KeyedAttention):
        own.fill(layer.project, "linear_q", "linear_k", "linear_v")
        return
    content, place = own["pos_bias_u"], own["pos_bias_v"]  # (heads, head_width)
    heads, width = len(content), layer.output.in_features

    def widened(rows: Tensor, extra: float | Tensor) -> Tensor:
        """With one more row for each head."""
        by_head = rows.view(heads, layer.head_width, -1)
        extra = torch.as_tensor(extra).expand(heads, 1, by_head.shape[2])
        return torch.cat([by_head, extra], dim=1).flatten(0, 1).squeeze(1)

    query, key, value = (own.affine(f"linear_{part}") for part in "qkv")
    scale = math.sqrt(layer.key_width / layer.head_width)  # The extra channel is not to count.
    assign(
        layer.project,
        torch.cat([scale * widened(query[0], 0.0), widened(key[0], 0.0), value[0]]),
        torch.cat(
            [scale * widened(query[1] + content.flatten(), 1.0), widened(key[1], 0.0), value[1]]
        ),
    )
    position = own["linear_pos.weight"]
    rest = (place - content)[:, None] @ position.view(heads, layer.head_width, width)
    assign(layer.position, widened(position, rest))


def _fill_front(front: WideSubsampling, weights: Weights) -> None:
    kernel, bias = weights.affine("conv.0")
    assign(front.first, torch.cat([kernel.flatten(1), bias[:, None]], dim=1))
    for index, layer in enumerate(front.others, start=1):
        kernel, bias = weights.affine(f"conv.{2 * index}")
        assign(layer, kernel.permute(0, 2, 3, 1).flatten(1), bias)
    weight, bias = weights.affine("out.0" if "out.0.weight" in weights else "linear")
    width = len(weight)
    weight = weight.view(width, width, -1).mT.flatten(1)  # Channels last.
    assign(front.project, math.sqrt(width) * weight, math.sqrt(width) * bias)


def _fill_block(block: Block, weights: Weights) -> None:
    norms = ("norm_mha", "norm_ff") if block.is_conformer else ("norm1", "norm2")
    fill_self_attention(block.attention, weights, norms[0])
    weights.fill_feed_forward(block.feed_forward, norms[1], "feed_forward.w_1", "feed_forward.w_2")
    if block.is_conformer:
        names = "norm_ff_macaron", "feed_forward_macaron.w_1", "feed_forward_macaron.w_2"
        weights.fill_feed_forward(block.first_feed_forward, *names)
        assert isinstance(block.convolution, OffsetConvolution)
        weights.fill(block.convolution.norm, "norm_conv")
        _fill_convolution(block.convolution, weights.under("conv_module"))
        weights.fill(block.norm, "norm_final")


def _fill_convolution(layer: OffsetConvolution, weights: Weights) -> None:
    weights.fill(layer.expand, "pointwise_conv1")
    weights.fill(layer.output[2], "pointwise_conv2")
    kernel, bias = weights.affine("depthwise_conv")
    kernel = kernel[:, 0]  # (width, taps)
    if isinstance(layer.output[0], nn.LayerNorm):
        weights.fill(layer.output[0], "norm")
    else:
        gain = weights["norm.weight"] * (weights["norm.running_var"] + NORM_EPSILON).rsqrt()
        kernel = gain[:, None] * kernel
        bias = gain * (bias - weights["norm.running_mean"]) + weights["norm.bias"]
    if not layer.taps:  # A kernel that is not causal is padded after the gate, with zeros.
        layer.offset.copy_(functional.glu(layer.expand.bias))
        bias = bias + layer.offset * kernel.sum(dim=1)
    past, *ahead = kernel.split([layer.history + 1, *[1] * len(layer.taps)], dim=1)
    assign(layer.depthwise, past[:, None, None], bias)
    for tap, column in zip(layer.taps, ahead, strict=True):
        tap.copy_(column[:, 0])
