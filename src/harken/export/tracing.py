"""Turns a model's graphs into ONNX, by tracing the code that training runs."""

import logging
import warnings
from collections.abc import Sequence

import onnx_ir as ir
import torch
from torch import Tensor, nn

from harken.model.head import Graph

OPSET = 21


class _Traceable(nn.Module):
    def __init__(self, model: nn.Module, graph: Graph) -> None:
        super().__init__()
        self.model = model  # So that its weights keep their names.
        self._function = graph.function

    def forward(self, inputs: list[Tensor]) -> Sequence[Tensor]:
        return self._function(*inputs)


def trace(model: nn.Module, graph: Graph) -> ir.Model:
    examples = [value.example for value in graph.inputs.values()]
    axes = [{i: name for i, name in enumerate(v.axes) if name} for v in graph.inputs.values()]
    # The exporter's remarks are about its own insides, and users can do nothing about them.
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            _Traceable(model, graph).eval(),
            (examples,),
            input_names=list(graph.inputs),
            dynamic_shapes=(axes,),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # Stack traces, with the paths of the exporting machine.
    program.model.graph.metadata_props.clear()
    return program.model
