"""Settings that follow from the machine."""

import ctypes
import os
import platform

import torch

from harken.losses.devices import runs_triton
from harken.training.recipe import TrainConfig

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
MAX_WORKERS = 12
KEPT_KERNELS, KEPT_DESCRIPTIONS = 1024, 16
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def tune_cpu_caches() -> None:
    """Call before the first matrix product, which is when oneDNN reads its settings."""
    # oneDNN compiles a kernel for each shape. That of a bf16 product takes 300 kB to keep, and half
    # a millisecond to make again. PyTorch keeps as much again to describe it, which saves no time.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", str(KEPT_KERNELS))
    os.environ.setdefault("LRU_CACHE_CAPACITY", str(KEPT_DESCRIPTIONS))
    # By default glibc returns large blocks to the system, and each step faults them in again.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 << 20)  # The most that it allows.
        mallopt(M_TRIM_THRESHOLD, 1 << 30)


def release_freed_memory() -> None:
    """What the steps have freed, which `tune_cpu_caches` has glibc hold on to."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def compute_dtype(config: TrainConfig, device: torch.device) -> torch.dtype:
    """16 bits where the hardware has them. Emulated, they are far slower than fp32."""
    if config.precision != "auto":
        return DTYPES[config.precision]
    if device.type != "cuda":
        return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    if torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    tensor_cores = torch.cuda.get_device_capability(device) >= (7, 0)
    return torch.float16 if tensor_cores else torch.float32


def wants_compiling(config: TrainConfig, device: torch.device) -> bool:
    """On a CPU it takes a C++ compiler, and minutes that a short run does not win back."""
    return runs_triton(device) if config.compile is None else config.compile


def loader_workers(config: TrainConfig, device: torch.device) -> int:
    if config.workers is not None:
        return config.workers
    if device.type == "cpu":
        return 0  # They would take their time from the arithmetic.
    cores = os.process_cpu_count() or 1
    return min(max(cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) - 1, 1), MAX_WORKERS)
