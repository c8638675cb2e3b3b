"""What can be checked of the losses' GPU path without running it."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch

from harken.losses.transducer import kernels


def test_cuda_falls_back_to_the_portable_kernels_without_triton(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    assert kernels.choose.__wrapped__(torch.device("cuda"), torch.float32) is kernels.PORTABLE


COMPILE_FOR_H100 = """
import sys, torch
import harken.losses.transducer
assert "triton" not in sys.modules
import triton
from triton.backends.compiler import GPUTarget
from harken.losses import ctc_triton
from harken.losses.transducer import joiner_triton, lattice_triton

def compile_kernel(kernel, constants, product):
    options = {name: constants.pop(name) for name in list(constants) if name.islower()}
    def kind(name):
        if name in constants: return "constexpr"
        if kernel.fn.__annotations__[name] is int: return "i32"
        if name in ("weight", "hidden", "gradient"): return product
        if name.endswith(("labels", "_rows", "_lengths")): return "*i64"
        return "*fp64" if name in ("prefix", "suffix", "sums") else "*fp32"
    source = triton.compiler.ASTSource(kernel, {n: kind(n) for n in kernel.arg_names}, constants)
    print(triton.compile(source, GPUTarget("cuda", 90, 32), options).metadata.shared)

compile_kernel(lattice_triton.recursions_kernel, {"LANES": 128}, None)
compile_kernel(ctc_triton.paths_kernel, {"LANES": 128}, None)
weight = torch.empty(1, 500, 512, dtype=torch.bfloat16)
compile_kernel(joiner_triton.score_kernel, joiner_triton.tiling(weight, 256), "*bf16")
compile_kernel(joiner_triton.logit_gradient_kernel, joiner_triton.tiling(weight, 128), "*bf16")
"""


@pytest.mark.skipif(find_spec("triton") is None, reason="Triton is not installed")
def test_triton_is_imported_lazily_and_its_kernels_compile_for_an_h100(tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", COMPILE_FOR_H100], env=environment)
    shared_bytes = [int(line) for line in printed.split()]
    assert len(shared_bytes) == 4
    assert max(shared_bytes) < 99 * 1024  # what the smallest supported GPUs give a program
