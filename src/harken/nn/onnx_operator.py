"""Lets a layer name an ONNX operator, where export would otherwise spell it out."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.overrides import handle_torch_function


def is_exported(x: object) -> bool:
    """Export passes stand-ins for tensors, unless it is PyTorch's."""
    return not isinstance(x, Tensor) or torch.onnx.is_in_onnx_export()


def onnx_operator(
    name: str, inputs: Sequence[Tensor], attributes: dict[str, int], shape: Sequence[int]
) -> Tensor:
    """Only while `is_exported`. The result has the first input's type."""
    if torch.onnx.is_in_onnx_export():
        return torch.onnx.ops.symbolic(
            name,
            inputs,
            {**attributes},
            dtype=inputs[0].dtype,
            shape=shape,
            version=1 if "::" in name else None,
        )
    result: Tensor = handle_torch_function(onnx_operator, inputs, name, inputs, attributes, shape)
    return result
