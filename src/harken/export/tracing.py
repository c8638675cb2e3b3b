"""Turns a model's graphs into ONNX, by tracing the code that training runs."""

import logging
import warnings
from collections.abc import Sequence
from itertools import chain

import onnx_ir as ir
import torch
from onnx_ir.tensor_adapters import from_torch_dtype
from torch import Tensor, nn

from harken.export import arithmetic_rules, shape_rules  # noqa: F401
from harken.export.builder import OPSET, Builder
from harken.export.symbol import Symbol
from harken.model.head import Graph

logger = logging.getLogger(__name__)


def trace(model: nn.Module, graph: Graph) -> ir.Model:
    try:
        return trace_by_rules(model, graph)
    except (NotImplementedError, AttributeError, TypeError) as error:
        logger.info("using PyTorch's exporter, which is slower: %s", error)
    return trace_by_pytorch(model, graph)


def trace_by_rules(model: nn.Module, graph: Graph) -> ir.Model:
    """Runs the function once, on symbols. The rules cover all of Harken's own layers."""
    weights = chain(model.eval().named_parameters("model"), model.named_buffers("model"))
    builder, names = Builder(), {weight: name for name, weight in weights}
    inputs = [
        Symbol(builder, names, builder.input(name, from_torch_dtype(x.example.dtype), x.shape()))
        for name, x in graph.inputs.items()
    ]
    with torch.no_grad():
        outputs = graph.function(*inputs)
    return builder.finish([inputs[0].lift(output).value for output in outputs])


class _Traceable(nn.Module):
    def __init__(self, model: nn.Module, graph: Graph) -> None:
        super().__init__()
        self.model = model  # So that its weights keep their names.
        self._function = graph.function

    def forward(self, inputs: list[Tensor]) -> Sequence[Tensor]:
        return self._function(*inputs)


def trace_by_pytorch(model: nn.Module, graph: Graph) -> ir.Model:
    """It knows every operator, but goes over each four times with symbolic algebra."""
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
