"""The CTC loss. PyTorch's makes the host wait for a GPU, so there the paths are summed here."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from harken.losses.devices import runs_triton


def ctc_loss(
    log_probs: Tensor, targets: Tensor, lengths: Tensor, target_lengths: Tensor, blank: int
) -> Tensor:
    """(batch, frames, units) -> (batch,). A text that does not fit in its frames costs nothing."""
    if runs_triton(log_probs.device):
        return triton_ctc_loss(log_probs, targets, lengths, target_lengths, blank)
    return functional.ctc_loss(
        log_probs.transpose(0, 1), targets, lengths, target_lengths, blank, "none", True
    )


def triton_ctc_loss(
    log_probs: Tensor, targets: Tensor, lengths: Tensor, target_lengths: Tensor, blank: int
) -> Tensor:
    # A path's states are the labels with a blank before, between and after: (batch, states)
    states = targets.new_full((len(targets), 2 * targets.shape[1] + 1), blank)
    states[:, 1::2] = targets
    scores = log_probs.gather(2, states[:, None].expand(-1, log_probs.shape[1], -1))
    losses: Tensor = _PathSum.apply(scores, states, lengths, target_lengths)
    return losses


class _PathSum(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, scores: Tensor, states: Tensor, lengths: Tensor, labels: Tensor
    ) -> Tensor:
        from harken.losses.ctc_triton import sum_paths

        # Each is (batch, frames, states), and includes the score of its own frame and state.
        prefix, suffix = sum_paths(scores.contiguous(), states, lengths, labels)
        total = suffix[:, 0, :2].logsumexp(dim=1)
        fits = total != -torch.inf
        total = total.where(fits, 0.0)
        visits = (prefix + suffix - scores - total[:, None, None]).exp()
        ctx.save_for_backward(visits.to(scores.dtype))
        losses: Tensor = -total.to(scores.dtype)
        return losses

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (visits,) = ctx.saved_tensors
        return -gradient[:, None, None] * visits, None, None, None
