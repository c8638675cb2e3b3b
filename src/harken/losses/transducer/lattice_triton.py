"""The lattice recursions on a GPU."""

# mypy: disable-error-code="untyped-decorator"

import triton
import triton.language as tl
from torch import Tensor


def fill(
    blank: Tensor,
    label: Tensor,
    frame_lengths: Tensor,
    target_lengths: Tensor,
    prefix: Tensor,
    suffix: Tensor,
) -> None:
    """Fill `prefix` and `suffix`, which are (B, T + 1, U + 2) and arrive as -inf."""
    batch, frame_count, positions = blank.shape
    lanes = max(32, triton.next_power_of_2(positions))
    recursions_kernel[batch, 2](
        blank,
        label,
        frame_lengths,
        target_lengths,
        prefix,
        suffix,
        frame_count,
        positions,
        LANES=lanes,
        num_warps=min(8, lanes // 32),
    )


@triton.jit
def log_add(first: tl.tensor, second: tl.tensor) -> tl.tensor:
    larger = tl.where(first > second, first, second)
    smaller = tl.where(first > second, second, first)
    shift = tl.where(larger == -float("inf"), 0.0, larger)  # -inf minus -inf would be NaN
    return larger + tl.log(1.0 + tl.exp(smaller - shift))


@triton.jit
def recursions_kernel(
    blank: tl.tensor,
    label: tl.tensor,
    frame_lengths: tl.tensor,
    target_lengths: tl.tensor,
    prefix: tl.tensor,
    suffix: tl.tensor,
    padded_frames: int,
    positions: int,
    LANES: tl.constexpr,
) -> None:
    """One program per utterance and direction, with a lane per u.

    Nodes with equal t + u do not depend on each other, so each step moves that whole diagonal on.
    """
    utterance = tl.program_id(0).to(tl.int64)
    frame_count = tl.load(frame_lengths + utterance)
    label_count = tl.load(target_lengths + utterance)
    u = tl.arange(0, LANES)
    arcs = utterance * padded_frames * positions + u
    sums = utterance * (padded_frames + 1) * (positions + 1) + u
    impossible = tl.full((LANES,), -float("inf"), tl.float64)

    if tl.program_id(1) == 0:
        paths = tl.where(u == 0, 0.0, impossible)
        for diagonal in range(frame_count + label_count):
            t = diagonal - u.to(tl.int64)
            inside = (t >= 0) & (t < frame_count) & (u <= label_count)
            tl.store(prefix + sums + t * (positions + 1), paths, inside)
            by_blank = paths + tl.load(blank + arcs + t * positions, inside, -float("inf"))
            by_label = paths + tl.load(label + arcs + t * positions, inside, -float("inf"))
            from_below = tl.gather(by_label, tl.maximum(u - 1, 0), 0)
            paths = log_add(by_blank, tl.where(u > 0, from_below, impossible))
    else:
        paths = tl.where(u == label_count, 0.0, impossible)  # where the last blank leads
        tl.store(suffix + sums + frame_count * (positions + 1), paths, u == label_count)
        for step in range(frame_count + label_count):
            t = frame_count + label_count - 1 - step - u
            inside = (t >= 0) & (t < frame_count) & (u <= label_count)
            above = tl.where(u < label_count, tl.gather(paths, (u + 1) % LANES, 0), impossible)
            by_blank = paths + tl.load(blank + arcs + t * positions, inside, -float("inf"))
            by_label = above + tl.load(label + arcs + t * positions, inside, -float("inf"))
            paths = log_add(by_blank, by_label)
            tl.store(suffix + sums + t * (positions + 1), paths, inside)
