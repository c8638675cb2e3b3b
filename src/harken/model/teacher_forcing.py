"""The inputs and the loss with which heads learn to predict the next label."""

import torch
from torch import Tensor
from torch.nn import functional

from harken.nn.masks import valid_positions
from harken.text.units import BOUNDARY

IGNORED = -100


def decoder_inputs(targets: Tensor) -> Tensor:
    """(batch, labels) -> (batch, labels + 1)"""
    return functional.pad(targets, (1, 0), value=BOUNDARY)


def sample_units(logits: Tensor) -> Tensor:
    """For scheduled sampling. Gumbel's way, since `multinomial` raises on a step gone to NaN."""
    logits = logits.detach().float()
    return (logits - torch.empty_like(logits).exponential_().log()).argmax(dim=-1)


def sentence_loss(logits: Tensor, targets: Tensor, counts: Tensor, smoothing: float) -> Tensor:
    """(batch, labels + 1, units) -> (batch,): the cross entropy of the labels and the end."""
    padding = ~valid_positions(counts, logits.shape[1])
    expected = functional.pad(targets, (0, 1)).masked_fill(padding, IGNORED)
    losses = functional.cross_entropy(
        logits.flatten(0, 1).float(),
        expected.scatter(1, counts[:, None], BOUNDARY).flatten(),
        ignore_index=IGNORED,
        reduction="none",
        label_smoothing=smoothing,
    )
    return losses.view(len(logits), -1).sum(dim=1)
