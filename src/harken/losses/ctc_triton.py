"""CTC's forward and backward recursions on a GPU."""

# mypy: disable-error-code="untyped-decorator"

import torch
import triton
import triton.language as tl
from torch import Tensor

from harken.losses.transducer.lattice_triton import log_add


def sum_paths(scores: Tensor, states: Tensor, lengths: Tensor, labels: Tensor) -> Tensor:
    """(2, batch, frames, states): the paths up to each frame and state, and those from it on."""
    batch, frames, state_count = scores.shape
    sums = scores.new_full((2, *scores.shape), -torch.inf, dtype=torch.float64)
    lanes = max(32, triton.next_power_of_2(state_count))
    paths_kernel[batch, 2](
        *(scores, states, lengths.contiguous(), labels.contiguous(), sums),
        *(batch, frames, state_count),
        LANES=lanes,
        num_warps=min(8, lanes // 32),
    )
    return sums


@triton.jit
def paths_kernel(
    scores: tl.tensor,
    state_labels: tl.tensor,
    frame_lengths: tl.tensor,
    target_lengths: tl.tensor,
    sums: tl.tensor,
    batch: int,
    padded_frames: int,
    padded_states: int,
    LANES: tl.constexpr,
) -> None:
    """One program per utterance and direction, with a lane per state.

    The way back is the way forward, with frames and states both counted from the end.
    """
    utterance, back = tl.program_id(0).to(tl.int64), tl.program_id(1).to(tl.int64)
    frame_count = tl.load(frame_lengths + utterance)
    state_count = 2 * tl.load(target_lengths + utterance) + 1
    lane = tl.arange(0, LANES)
    inside = lane < state_count
    state = lane + back * (state_count - 1 - 2 * lane)
    one_before, two_before = tl.maximum(lane - 1, 0), tl.maximum(lane - 2, 0)
    label = tl.load(state_labels + utterance * padded_states + state, inside, 0)
    skips_blank = (lane >= 2) & (label != tl.gather(label, two_before, 0))
    impossible = tl.full((LANES,), -float("inf"), tl.float64)

    paths = tl.where(lane == 0, 0.0, impossible)
    for step in range(frame_count):
        frame = step + back * (frame_count - 1 - 2 * step)
        place = (utterance * padded_frames + frame) * padded_states + state
        moved = tl.where(lane >= 1, tl.gather(paths, one_before, 0), impossible)
        skipped = tl.where(skips_blank, tl.gather(paths, two_before, 0), impossible)
        paths = log_add(log_add(paths, moved), skipped)
        paths += tl.load(scores + place, inside, -float("inf"))
        tl.store(sums + back * batch * padded_frames * padded_states + place, paths, inside)
