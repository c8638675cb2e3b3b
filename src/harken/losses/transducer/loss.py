"""The public function, and its place in autograd."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from harken.losses.transducer import checks, kernels
from harken.losses.transducer.band import choose_band
from harken.losses.transducer.joiner import Flow, Joiner, backpropagate
from harken.losses.transducer.lattice import Lattice


def transducer_loss(
    frames: Tensor,
    predictions: Tensor,
    output: nn.Linear,
    targets: Tensor,
    frame_lengths: Tensor,
    target_lengths: Tensor,
    blank: int = 0,
    band: int | None = None,
    delay_penalty: float = 0.0,
    monotonic: bool = False,
) -> Tensor:
    """The transducer loss of `output(tanh(frames[:, :, None] + predictions[:, None]))`.

    Those logits are never all held. Matrix products follow autocast; the lattice does not.

    Args:
        frames: (B, T, H), from the encoder.
        predictions: (B, U + 1, H), from the predictor; row u has seen u labels.
        output: a linear layer from H features to V units. Only its weight and bias are used.
        targets: (B, U) labels. Padding, here and above, may hold anything.
        frame_lengths: (B,), from 1 to T.
        target_lengths: (B,), from 0 to U.
        blank: the blank's unit.
        band: if given, sum only the alignments within this many nodes of each frame, which gives
            an upper bound on the loss. It is widened for an utterance whose labels cannot fit.
        delay_penalty: adds `delay_penalty * ((frame_length - 1) / 2 - t)` to the log-probability
            of a label at frame t, to favour early emission. The loss can then be negative.
        monotonic: a label uses up its frame, as a blank does, so U must not exceed T.

    Returns:
        (B,) negative log-likelihoods in nats: fp32, or fp64 for fp64 inputs.

    Raises:
        ValueError: if a shape, length, label or option is wrong.
    """
    checks.check_shapes(frames, predictions, output, targets)
    (batch, frame_count, _), positions = frames.shape, predictions.shape[1]
    weight, unit_count = output.weight, len(output.weight)
    checks.check_options(unit_count, blank, band, delay_penalty)
    checks.check_lengths("frame_lengths", frame_lengths, batch, 1, frame_count)
    checks.check_lengths("target_lengths", target_lengths, batch, 0, positions - 1)
    checks.check_labels(targets, target_lengths, unit_count, blank)
    if monotonic and (target_lengths.cpu() > frame_lengths.cpu()).any():
        raise ValueError("a monotonic transducer needs at least as many frames as labels")

    targets, frame_lengths, target_lengths = (
        tensor.to(frames.device, torch.long).contiguous()
        for tensor in (targets, frame_lengths, target_lengths)
    )
    lattice = Lattice(
        frame_lengths, target_lengths, frame_count, positions, delay_penalty, monotonic
    )
    past_transcript = lattice.axes()[1] >= target_lengths[:, None]
    labels = functional.pad(targets, (0, 1)).masked_fill(past_transcript, blank)

    product_dtype = _product_dtype(frames, predictions, weight)
    dtype = torch.promote_types(product_dtype, torch.float32)
    bias = weight.new_zeros(unit_count) if output.bias is None else output.bias
    floats = (tensor.to(dtype).contiguous() for tensor in (frames, predictions, weight, bias))
    fused: Callable[..., Tensor] = _FusedLoss.apply
    return fused(*floats, labels, blank, lattice, band, product_dtype)


def _product_dtype(frames: Tensor, predictions: Tensor, weight: Tensor) -> torch.dtype:
    dtype = torch.promote_types(torch.promote_types(frames.dtype, predictions.dtype), weight.dtype)
    if dtype != torch.float64 and torch.is_autocast_enabled(frames.device.type):
        return torch.get_autocast_dtype(frames.device.type)
    return dtype


def _current(device: torch.device) -> AbstractContextManager[object]:
    """Triton launches on the current GPU, wherever its arguments are."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


class _FusedLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        frames: Tensor,
        predictions: Tensor,
        weight: Tensor,
        bias: Tensor,
        labels: Tensor,
        blank: int,
        lattice: Lattice,
        band: int | None,
        product_dtype: torch.dtype,
    ) -> Tensor:
        tensors = (frames, predictions, weight.to(product_dtype)[None], bias[None], labels)
        joiner = Joiner(*tensors, blank)
        chosen = kernels.choose(frames.device, product_dtype)
        with _current(frames.device), torch.autocast(frames.device.type, enabled=False):
            if band is None or band >= lattice.positions:
                included = lattice.unpadded()
            else:
                included = choose_band(joiner, lattice, band, chosen)
            nodes = included.flatten().nonzero()[:, 0]
            scores = chosen.score(joiner, nodes[None])
            arcs = frames.new_full((2, included.numel()), -torch.inf)
            arcs.index_copy_(1, nodes, torch.cat([scores.blank, scores.label]))
            blank_arcs, label_arcs = arcs.view(2, *included.shape)
            posterior = lattice.posterior(blank_arcs, label_arcs, chosen.recursions)

        blank_use, label_use = posterior.blank.take(nodes), posterior.label.take(nodes)
        ctx.save_for_backward(*tensors, nodes, blank_use, label_use, scores.normaliser[0])
        ctx.blank, ctx.kernels = blank, chosen
        return -posterior.log_likelihood

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        frames, predictions, weight, bias, labels, *per_node = ctx.saved_tensors
        joiner = Joiner(frames, predictions, weight, bias, labels, ctx.blank)
        nodes, blank_use, label_use, normaliser = per_node
        # A node's gradient is proportional to the share of alignments through it, which for most
        # is below rounding error. NaN is not negligible: a loss scaler has to see it.
        negligible = blank_use + label_use < torch.finfo(frames.dtype).eps
        kept = (~negligible).nonzero()[:, 0]
        nodes = nodes[kept]
        _, prediction_rows = joiner.rows(nodes)
        scale = upstream[prediction_rows // predictions.shape[1]]
        flow = Flow(
            blank_use[kept] * scale,
            label_use[kept] * scale,
            labels.take(prediction_rows),
            normaliser[kept],
        )
        with _current(frames.device), torch.autocast(frames.device.type, enabled=False):
            gradients = backpropagate(joiner, nodes, flow, ctx.kernels.logit_gradient)
        return *gradients, None, None, None, None, None
