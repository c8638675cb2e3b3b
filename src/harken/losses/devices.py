"""What the losses can do on a device."""

from importlib.util import find_spec

import torch


def runs_triton(device: torch.device) -> bool:
    return (
        device.type == "cuda"
        and find_spec("triton") is not None
        and torch.cuda.get_device_capability(device) >= (8, 0)  # the oldest that Triton supports
    )


def is_recording(device: torch.device) -> bool:
    """While a CUDA graph is recorded, no value on the device can be read."""
    return device.type == "cuda" and torch.cuda.is_current_stream_capturing()
