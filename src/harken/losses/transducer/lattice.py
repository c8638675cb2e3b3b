"""The sum over alignments, and how much of it passes along each arc."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class Recursions(NamedTuple):
    # Takes (blank, label, frame_lengths, target_lengths, prefix, suffix) and fills the last two.
    fill: Callable[[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor], None]
    on_cpu: bool


class Posterior(NamedTuple):
    log_likelihood: Tensor  # (B,)
    blank: Tensor  # (B, T, U + 1): the probability that an alignment leaves a node by blank
    label: Tensor  # (B, T, U + 1): the same by the label


@dataclass(frozen=True)
class Lattice:
    frame_lengths: Tensor  # (B,)
    target_lengths: Tensor  # (B,)
    frame_count: int  # T
    positions: int  # U + 1
    delay_penalty: float
    monotonic: bool  # a label too moves on to the next frame

    def axes(self) -> tuple[Tensor, Tensor]:
        """The values of t and of u."""
        device = self.frame_lengths.device
        return (
            torch.arange(self.frame_count, device=device),
            torch.arange(self.positions, device=device),
        )

    def unpadded(self) -> Tensor:
        """Which of the (B, T, U + 1) nodes belong to their utterance."""
        t, u = self.axes()
        in_audio = t < self.frame_lengths[:, None]
        in_transcript = u <= self.target_lengths[:, None]
        return in_audio[:, :, None] & in_transcript[:, None]

    def posterior(self, blank: Tensor, label: Tensor, recursions: Recursions) -> Posterior:
        """Sum over alignments, given (B, T, U + 1) log-probabilities that are -inf in padding."""
        device, dtype = blank.device, blank.dtype
        if self.delay_penalty:
            # Kang et al. 2022: a label gains by how far before the middle frame it comes.
            earliness = (self.frame_lengths[:, None].to(dtype) - 1) / 2 - self.axes()[0]
            label = label + self.delay_penalty * earliness[:, :, None]
        if self.monotonic:
            return self._monotonic_posterior(blank, label, recursions)

        # Path scores reach thousands, where fp32 would leave the posterior three digits.
        host = torch.device("cpu") if recursions.on_cpu else device
        blank, label = blank.to(host), label.to(host)
        shape = (2, len(blank), self.frame_count + 1, self.positions + 1)
        # Log-sums over paths from the start to a node, and from a node to the end.
        prefix, suffix = torch.full(shape, -torch.inf, dtype=torch.float64, device=host)
        recursions.fill(
            blank, label, self.frame_lengths.to(host), self.target_lengths.to(host), prefix, suffix
        )
        log_likelihood = suffix[:, 0, 0]
        reached = prefix[:, :-1, :-1] - log_likelihood[:, None, None]
        by_blank = (reached + suffix[:, 1:, :-1]).add_(blank).to(device, dtype)
        by_label = (reached + suffix[:, :-1, 1:]).add_(label).to(device, dtype)
        return Posterior(
            log_likelihood.to(device, dtype, copy=True), _exp(by_blank), _exp(by_label)
        )

    def _monotonic_posterior(
        self, blank: Tensor, label: Tensor, recursions: Recursions
    ) -> Posterior:
        """Counted by blanks so far, s = t - u, in place of frames, this is the usual lattice."""
        t, u = self.axes()
        blanks = self.frame_lengths - self.target_lengths
        frame_at = (torch.arange(len(t) + 1, device=t.device)[:, None] + u).clamp(max=len(t))
        blank, label = (
            functional.pad(arcs, (0, 0, 0, 1), value=-torch.inf)[:, frame_at, u]  # (B, s, U + 1)
            for arcs in (blank, label)
        )
        # The usual lattice ends with one more blank, which here is free.
        blank[torch.arange(len(blank), device=t.device), blanks, self.target_lengths] = 0.0
        usual = replace(
            self, frame_lengths=blanks + 1, frame_count=len(t) + 1, delay_penalty=0, monotonic=False
        )
        sheared = usual.posterior(blank, label, recursions)
        blanks_at = t[:, None] - u
        exists = self.unpadded() & (blanks_at >= 0)
        by_blank, by_label = (use[:, blanks_at.clamp(min=0), u] * exists for use in sheared[1:])
        return Posterior(sheared.log_likelihood, by_blank, by_label)


def _exp(log_probs: Tensor) -> Tensor:
    # Most of a lattice underflows, which takes a CPU's exp down a slow path.
    floor = -80.0
    return log_probs.clamp(min=floor).exp_().masked_fill_(log_probs < floor, 0.0)
