"""The lattice recursions on a CPU."""

import math

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from harken.compiling import kernel


def fill(
    blank: Tensor,
    label: Tensor,
    frame_lengths: Tensor,
    target_lengths: Tensor,
    prefix: Tensor,
    suffix: Tensor,
) -> None:
    """Fill `prefix` and `suffix`, which are (B, T + 1, U + 2) and arrive as -inf."""
    tensors = (blank, label, frame_lengths, target_lengths, prefix, suffix)
    _fill(*(tensor.detach().numpy() for tensor in tensors))


# One thread: the lattice is a sliver of the work, and a second pool would compete with PyTorch's.
@kernel()
def _fill(
    blank: NDArray[np.floating],
    label: NDArray[np.floating],
    frame_lengths: NDArray[np.int64],
    target_lengths: NDArray[np.int64],
    prefix: NDArray[np.float64],
    suffix: NDArray[np.float64],
) -> None:
    for b in range(len(blank)):
        frame_count, label_count = frame_lengths[b], target_lengths[b]
        for t in range(frame_count):
            for u in range(label_count + 1):
                by_blank = prefix[b, t - 1, u] + blank[b, t - 1, u] if t else -math.inf
                by_label = prefix[b, t, u - 1] + label[b, t, u - 1] if u else -math.inf
                prefix[b, t, u] = np.logaddexp(by_blank, by_label) if t or u else 0.0

        suffix[b, frame_count, label_count] = 0.0  # where the last blank leads
        for t in range(frame_count - 1, -1, -1):
            for u in range(label_count, -1, -1):
                suffix[b, t, u] = np.logaddexp(
                    suffix[b, t + 1, u] + blank[b, t, u], suffix[b, t, u + 1] + label[b, t, u]
                )
