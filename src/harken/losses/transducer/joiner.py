"""The joiner at a list of lattice nodes, a piece at a time, in plain PyTorch.

A node is a flat int64 index into the (B, T, U + 1) grid. Listing nodes lets padding, a band and
the sparse backward pass share one code path, and padding that is not listed is never read.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

# Logits held at once: on a CPU few enough to stay in cache, on a GPU enough to hide launch costs.
_CPU_PIECE = 1 << 19
_ACCELERATOR_PIECE = 1 << 25
# With fewer rows than this, a matrix product spends its time reading the weights.
_LEAST_PIECE_NODES = 512
# The leading bits of a last piece's size. Two give 2, 3, 4, 6, 8, 12 and so on.
_SIZE_BITS = 2
# Multiply-adds below which oneDNN's set-up for a new shape costs more than it saves.
_LEAST_ONEDNN_PRODUCT = 1 << 25


@dataclass(frozen=True)
class Joiner:
    """Contiguous inputs of the joiner, with G output layers: one for all, or one per utterance.

    `weight` has the precision of the matrix products; the other floats have at least fp32.
    """

    frames: Tensor  # (B, T, H)
    predictions: Tensor  # (B, U + 1, H)
    weight: Tensor  # (G, V, H), or (1, V, H) where the layers differ only in bias
    bias: Tensor  # (G, V)
    labels: Tensor  # (B, U + 1): the unit that leads on from each u; blank past the transcript
    blank: int

    def rows(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """Where nodes lie in the flattened (B * T) frames and (B * (U + 1)) predictions."""
        frame_count, positions = self.frames.shape[1], self.predictions.shape[1]
        frame_rows = nodes // positions
        return frame_rows, frame_rows // frame_count * positions + nodes % positions

    def hidden(self, frame_rows: Tensor, prediction_rows: Tensor) -> Tensor:
        hidden = self.frames.flatten(0, 1).index_select(0, frame_rows)  # (N, H)
        hidden += self.predictions.flatten(0, 1).index_select(0, prediction_rows)
        if hidden.is_cpu:  # the same function; PyTorch's CPU tanh is several times slower
            return hidden.mul_(2).sigmoid_().mul_(2).sub_(1)
        return hidden.tanh_()

    def pieces(self, node_count: int) -> list[slice]:
        size = self._piece_nodes
        return [slice(start, start + size) for start in range(0, node_count, size)]

    def filled(self, per_node: Tensor, value: float = 0) -> Tensor:
        """Brings the last piece up to one of few sizes: oneDNN keeps a kernel for each shape."""
        last = per_node.shape[-1] % self._piece_nodes
        step = 1 << max(last.bit_length() - _SIZE_BITS, 0)
        added = min(-last % step, self._piece_nodes - last)
        return functional.pad(per_node, (0, added), value=value) if per_node.is_cpu else per_node

    @property
    def _piece_nodes(self) -> int:
        budget = _CPU_PIECE if self.frames.is_cpu else _ACCELERATOR_PIECE
        return max(_LEAST_PIECE_NODES, budget // max(self.weight.shape[1:]) // 64 * 64)


class Scores(NamedTuple):
    """All that is kept of a node's V logits."""

    blank: Tensor  # log-probability
    label: Tensor  # log-probability
    normaliser: Tensor  # log of the softmax's denominator


class Flow(NamedTuple):
    """What the backward pass knows of N nodes."""

    blank: Tensor  # minus the loss's gradient by the blank's log-probability
    label: Tensor  # the same for the label
    labels: Tensor  # which unit the label is
    normaliser: Tensor


LogitGradient = Callable[[Joiner, Tensor, Flow], Tensor]


def score(joiner: Joiner, nodes: Tensor) -> Scores:
    """Scores of (G, N) nodes, each row under its own output layer."""
    count, nodes = nodes.shape[1], joiner.filled(nodes)
    scores = joiner.frames.new_empty(3, *nodes.shape)
    frame_rows, prediction_rows = joiner.rows(nodes)
    labels = joiner.labels.take(prediction_rows)
    weights = joiner.weight.expand(len(nodes), -1, -1)
    for layer, (weight, bias) in enumerate(zip(weights, joiner.bias.to(weights), strict=True)):
        for piece in joiner.pieces(nodes.shape[1]):
            hidden = joiner.hidden(frame_rows[layer, piece], prediction_rows[layer, piece])
            logits = _linear(hidden.to(weight.dtype), weight, bias).to(scores.dtype)  # (N, V)
            log_probs = logits.log_softmax(1)  # one fused pass, unlike logsumexp
            blank, label, normaliser = scores[:, layer, piece]
            blank.copy_(log_probs[:, joiner.blank])
            torch.gather(log_probs, 1, labels[layer, piece, None], out=label[:, None])
            torch.sub(logits[:, joiner.blank], blank, out=normaliser)
    return Scores(*scores[:, :, :count])


def logit_gradient(joiner: Joiner, hidden: Tensor, flow: Flow) -> Tensor:
    """The loss's gradient by the (N, V) logits, recomputed from (N, H) hidden features."""
    logits = _linear(hidden, joiner.weight[0], joiner.bias[0].to(hidden.dtype))
    gradient = logits.softmax(1, dtype=flow.blank.dtype).mul_((flow.blank + flow.label)[:, None])
    gradient[:, joiner.blank] -= flow.blank
    return gradient.scatter_add_(1, flow.labels[:, None], -flow.label[:, None]).to(hidden.dtype)


def backpropagate(
    joiner: Joiner, nodes: Tensor, flow: Flow, gradient_of_logits: LogitGradient
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Gradients by frames, predictions, weight and bias, from the flow through (N,) nodes."""
    # The filling is the first node, which every lattice has, with nothing flowing through it.
    nodes = joiner.filled(nodes)
    flow = Flow(*map(joiner.filled, flow, (0, 0, 0, torch.inf), strict=True))
    weight = joiner.weight[0]
    transposed_weight = weight.T.contiguous()  # (H, V)
    by_frames = torch.zeros_like(joiner.frames)
    by_predictions = torch.zeros_like(joiner.predictions)
    by_transposed_weight = joiner.frames.new_zeros(transposed_weight.shape)
    by_bias = torch.zeros_like(joiner.bias[0])
    frame_rows, prediction_rows = joiner.rows(nodes)
    for piece in joiner.pieces(len(nodes)):
        hidden = joiner.hidden(frame_rows[piece], prediction_rows[piece])  # (N, H)
        rounded = hidden.to(weight.dtype)
        by_logits = gradient_of_logits(joiner, rounded, Flow(*(part[piece] for part in flow)))
        by_bias += by_logits.sum(0, dtype=by_bias.dtype)
        by_transposed_weight += _linear(rounded.T, by_logits.T)  # (H, N) x (N, V)
        by_hidden = _linear(by_logits, transposed_weight).to(hidden.dtype)  # (N, V) x (V, H)
        by_sum = by_hidden.addcmul_(by_hidden, hidden.square_(), value=-1)  # tanh' = 1 - tanh²
        by_frames.flatten(0, 1).index_add_(0, frame_rows[piece], by_sum)
        by_predictions.flatten(0, 1).index_add_(0, prediction_rows[piece], by_sum)
    return by_frames, by_predictions, by_transposed_weight.T, by_bias


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`linear`, with large fp32 CPU products sent to oneDNN, twice as fast as MKL on AMD Zen 5."""
    if (
        inputs.is_cpu
        and inputs.dtype == torch.float32
        and len(inputs) * weight.numel() >= _LEAST_ONEDNN_PRODUCT
        and torch.backends.mkldnn.is_available()
        and torch.backends.mkldnn.enabled
    ):
        return functional.linear(inputs.to_mkldnn(), weight, bias).to_dense()
    return functional.linear(inputs, weight, bias)
