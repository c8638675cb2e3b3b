"""Where the losses' Triton kernels can run."""

from importlib.util import find_spec

import torch


def runs_triton(device: torch.device) -> bool:
    return (
        device.type == "cuda"
        and find_spec("triton") is not None
        and torch.cuda.get_device_capability(device) >= (8, 0)  # the oldest that Triton supports
    )
