"""Which implementation runs each of the three hot steps."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from harken.losses.devices import runs_triton
from harken.losses.transducer import joiner, lattice, lattice_numba


class Kernels(NamedTuple):
    score: Callable[[joiner.Joiner, Tensor], joiner.Scores]
    logit_gradient: joiner.LogitGradient
    recursions: lattice.Recursions


# PyTorch on the tensors' own device, and Numba on the CPU.
PORTABLE = Kernels(
    joiner.score, joiner.logit_gradient, lattice.Recursions(lattice_numba.fill, on_cpu=True)
)


def triton_kernels() -> Kernels:
    from harken.losses.transducer import joiner_triton, lattice_triton

    return Kernels(
        joiner_triton.score,
        joiner_triton.logit_gradient,
        lattice.Recursions(lattice_triton.fill, on_cpu=False),
    )


@cache
def choose(device: torch.device, dtype: torch.dtype) -> Kernels:
    """The best kernels for matrix products in `dtype` on `device`."""
    return triton_kernels() if dtype != torch.float64 and runs_triton(device) else PORTABLE
