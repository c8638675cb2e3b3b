"""The first pass of the pruned loss: which few nodes of each frame are worth scoring.

Kuang et al. 2022 train a second, additive joiner for this. Here the real joiner is run over a
shortlist of units instead, so there is nothing more to train and nothing to fall out of step.
"""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from harken.losses.transducer.joiner import Joiner
from harken.losses.transducer.kernels import Kernels
from harken.losses.transducer.lattice import Lattice, Posterior

# A bias that takes a unit out of a softmax and still fits fp16.
_EXCLUDED = -1e4


def choose_band(joiner: Joiner, lattice: Lattice, band: int, kernels: Kernels) -> Tensor:
    """A (B, T, U + 1) mask of `band` nodes a frame, or more where those could hold no path."""
    padding = ~lattice.unpadded()
    blank, label = (
        scores.masked_fill_(padding, -torch.inf) for scores in _estimate(joiner, lattice, kernels)
    )
    posterior = lattice.posterior(blank, label, kernels.recursions)

    # A band of n nodes lets a frame emit n - 1 labels.
    least_climb = -(-lattice.target_lengths // lattice.frame_lengths)
    climb = least_climb.clamp(min=band - 1)[:, None]  # (B, 1)
    lowest = _connect(_best_windows(posterior, climb, lattice), climb, lattice)  # (B, T)
    height = lattice.axes()[1] - lowest[:, :, None]
    return (height >= 0) & (height <= climb[:, :, None]) & ~padding


def _estimate(joiner: Joiner, lattice: Lattice, kernels: Kernels) -> tuple[Tensor, Tensor]:
    """Blank and label log-probabilities of all (B, T, U + 1) nodes, with a rough normaliser.

    A trained model puts nearly all its mass on the blank and the utterance's own labels, so those
    are scored at every node. The other units are scored at one node a frame.
    """
    batch, unit_count = len(joiner.frames), joiner.bias.shape[1]
    shape = (batch, lattice.frame_count, lattice.positions)
    grid = torch.arange(shape[0] * shape[1] * shape[2], device=joiner.frames.device).view(shape)
    # A shift common to all logits means nothing, so it must not differ from node to node.
    weight = joiner.weight - joiner.weight.mean(1, keepdim=True)

    # The last label is always the blank; ranking it highest makes it the shortlist's unit 0.
    rank = torch.zeros(batch, unit_count, device=grid.device).scatter_(1, joiner.labels, 1.0)
    rank[:, joiner.blank] = 2.0
    size = min(unit_count, -(-lattice.positions // 16) * 16)  # whole vector registers
    shortlist = rank.sort(descending=True, stable=True).indices[:, :size]  # (B, size)
    places = torch.arange(size, device=grid.device).expand(batch, -1)
    place_of_unit = torch.zeros_like(rank, dtype=torch.long).scatter_(1, shortlist, places)
    shortlisted = replace(
        joiner,
        weight=weight[0, shortlist],
        bias=joiner.bias[0, shortlist],
        labels=place_of_unit.gather(1, joiner.labels),
        blank=0,
    )
    blank, label, normaliser = (
        part.view(shape) for part in kernels.score(shortlisted, grid.flatten(1))
    )
    if size == unit_count:
        return blank, label

    others = replace(
        joiner, weight=weight, bias=joiner.bias.repeat(batch, 1).scatter_(1, shortlist, _EXCLUDED)
    )
    t = lattice.axes()[0]
    diagonal = t * (lattice.target_lengths[:, None] + 1) // lattice.frame_lengths[:, None]
    probes = grid[:, :, 0] + diagonal.minimum(lattice.target_lengths[:, None])  # (B, T)
    others_normaliser = kernels.score(others, probes).normaliser
    shortlist_share = functional.logsigmoid(normaliser - others_normaliser[:, :, None])
    return blank + shortlist_share, label + shortlist_share


def _best_windows(posterior: Posterior, climb: Tensor, lattice: Lattice) -> Tensor:
    """For each frame, the lowest u of the window that most alignments stay within."""
    positions = posterior.blank.shape[2]
    highest = torch.arange(positions, device=climb.device) + climb  # (B, U + 1)
    highest = highest.clamp_(max=positions - 1)[:, None].expand_as(posterior.blank)
    # Alignments that leave the frame from within the window, less those that climb in from below.
    moves_on = posterior.label * lattice.monotonic
    left_by = (posterior.blank + moves_on).cumsum(2)
    held = left_by.gather(2, highest)
    held[:, :, 1:] -= (left_by + posterior.label - moves_on)[:, :, :-1]
    return held.argmax(2)


def _connect(lowest: Tensor, climb: Tensor, lattice: Lattice) -> Tensor:
    """Move the (B, T) windows until they overlap in a chain from the first node to the last."""
    t = lattice.axes()[0]
    last = (lattice.target_lengths[:, None] - climb).clamp(min=0)
    rise = 1 if lattice.monotonic else climb  # labels a frame
    frames_left = lattice.frame_lengths[:, None] - 1 - t
    lowest = lowest.maximum(last - frames_left * rise).minimum(last).cummax(1).values
    # No window starts above the top of the one before, and the first starts at 0.
    steepest = t * rise
    return (lowest - steepest).clamp_(max=0).cummin(1).values + steepest
