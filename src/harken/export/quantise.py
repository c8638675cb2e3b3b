"""Rewrites a graph's weights and their matrix products in 8 bits.

ONNX Runtime's own dynamic quantisation takes one scale for a whole tensor of activations, so a
stream's result would depend on the others in its batch. Here each row has its own scale.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray
from onnx_ir.passes.common import RemoveUnusedNodesPass, TopologicalSortPass

# Without VNNI, x86 adds two products of a byte and a weight in 16 bits, and 2 * 255 * 64 just fits.
WEIGHT_LIMIT = 64
EMBEDDING_LIMIT = 127
# Keeps a row of zeros from dividing by zero.
SMALLEST_SCALE = 1e-12
# Filter-bank energies span far more than 8 bits.
KEPT_IN_FP32 = ("model.features.", "model.normaliser.")
MIN_WEIGHTS = 1024
# A product over fewer numbers gains nothing.
MIN_INPUTS = 16
# SiLU is never below minus this, so its largest value needs no pass to take magnitudes.
SILU_DIP = 0.279


class RowScaled(NamedTuple):
    """The product of the two, which is (..., width) times (..., 1)."""

    values: ir.Value
    scales: ir.Value


def quantise(model: ir.Model) -> None:
    rewriter = _Rewriter(model.graph)
    for node in list(model.graph):
        if node.op_type in ("MatMul", "Gemm") and (weight := _weight(node.inputs[1])) is not None:
            rewriter.linear(node, weight)
        elif node.op_type == "Gather" and (weight := _weight(node.inputs[0])) is not None:
            rewriter.embedding(node, weight)
    model.opset_imports["com.microsoft"] = 1
    TopologicalSortPass()(model)
    RemoveUnusedNodesPass()(model)


def round_weights(weight: NDArray[Any], axis: int, limit: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Integers up to `limit`, and a scale for each line along `axis`."""
    scales = np.maximum(np.abs(weight).max(axis, keepdims=True) / limit, SMALLEST_SCALE)
    return np.rint(weight / scales).astype(np.int8), scales.astype(np.float32)


def round_linear(weight: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """(inputs, outputs)"""
    return round_weights(weight, 0, WEIGHT_LIMIT)


def round_table(table: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    return round_weights(table, 1, EMBEDDING_LIMIT)


def _weight(value: ir.Value | None) -> NDArray[Any] | None:
    if value is None or (value.name or "").startswith(KEPT_IN_FP32):
        return None
    if (producer := value.producer()) and producer.op_type == "Transpose":
        weight = _weight(producer.inputs[0])
        return None if weight is None else weight.T
    if value.const_value is None:
        return None
    weight = value.const_value.numpy()
    is_matrix = weight.ndim == 2 and weight.dtype == np.float32
    return weight if is_matrix and weight.size >= MIN_WEIGHTS else None


def _with_constant(node: ir.Node, kind: str) -> tuple[ir.Node, NDArray[Any]] | None:
    """The only use of a node's result, if that is such an operator, and its constant operand."""
    users = node.outputs[0].consumers()
    if len(users) != 1 or users[0].op_type != kind or node.outputs[0].is_graph_output():
        return None
    operand = users[0].inputs[1]
    constant = operand.const_value if operand else None
    return None if constant is None else (users[0], constant.numpy())


def _is_silu(value: ir.Value) -> bool:
    if not (product := value.producer()) or product.op_type != "Mul":
        return False
    x, gate = product.inputs
    sigmoid = gate.producer() if gate else None
    return sigmoid is not None and sigmoid.op_type == "Sigmoid" and sigmoid.inputs[0] is x


class _Rewriter:
    def __init__(self, graph: ir.Graph) -> None:
        self._graph = graph
        self._names = (f"int8_{number}" for number in range(1 << 30))
        self._unscaled: dict[ir.Value, RowScaled] = {}
        self._quantised: dict[ir.Value, tuple[RowScaled, np.uint8]] = {}
        self._zeros: dict[object, ir.Value] = {}

    def linear(self, node: ir.Node, weight: NDArray[Any]) -> None:
        x, _, *bias = node.inputs
        assert x is not None
        if node.attributes.get_int("transB"):
            weight = weight.T
        if len(weight) < MIN_INPUTS:
            return
        integers, weight_scales = round_linear(weight)
        added = _with_constant(node, "Add")
        scaled = added and _with_constant(added[0], "Mul")
        if added and scaled and not bias and not scaled[1].ndim:  # A Conformer's half step.
            node, factor = scaled
            weight_scales, bias = factor * weight_scales, [self._value(factor * added[1])]
        if x not in self._quantised:
            self._quantised[x] = self._quantise_rows(x, len(weight))
        rows, zero = self._quantised[x]
        inputs = [rows.values, integers, np.float32(1), weight_scales[0], zero]
        product = self._op("MatMulIntegerToFloat", *inputs, domain="com.microsoft")
        result = self._op("Mul", product, rows.scales)
        self._unscaled[result] = RowScaled(product, rows.scales)
        self._replace(node, self._op("Add", result, *bias) if bias else result)

    def embedding(self, node: ir.Node, table: NDArray[Any]) -> None:
        integers, scales = round_table(table)
        rows = self._op("Cast", self._op("Gather", integers, node.inputs[1]), to=ir.DataType.FLOAT)
        self._replace(node, self._op("Mul", rows, self._op("Gather", scales, node.inputs[1])))

    def _quantise_rows(self, x: ir.Value, width: int) -> tuple[RowScaled, np.uint8]:
        # Between the two products of a feed-forward layer lie the widest tensors, so every pass
        # over them counts. Saturating at zero is a ReLU, and row scales pass through a ReLU.
        producer, earlier_scales = x.producer(), None
        if producer and producer.op_type == "Relu" and (before := producer.inputs[0]):
            x, earlier_scales = self._unscaled.get(before, (before, None))
            magnitudes, zero, limit = x, np.uint8(0), 255
        else:
            magnitudes, zero, limit = x if _is_silu(x) else self._op("Abs", x), np.uint8(128), 127
        least = SILU_DIP / limit if zero and magnitudes is x else SMALLEST_SCALE
        largest = self._op("ReduceMax", magnitudes, np.array([-1]))
        scales = self._op("Mul", largest, np.float32(1 / limit))
        scales = self._op("Clip", scales, np.float32(least))
        zeros = [self._zero_points(x, zero, scales)] if zero else []
        rows = self._op("QuantizeLinear", x, scales, *zeros, axis=-1, block_size=width)
        if earlier_scales is not None:
            scales = self._op("Mul", scales, earlier_scales)
        return RowScaled(rows, scales), zero

    def _zero_points(self, x: ir.Value, zero: np.uint8, scales: ir.Value) -> ir.Value:
        """Tensors with the same rows share them: on one stream, a small operator is not cheap."""
        rows = tuple(map(str, x.shape[:-1])) if x.shape and not x.shape.has_unknown_dim() else x
        if rows not in self._zeros:
            self._zeros[rows] = self._op("Expand", zero, self._op("Shape", scales))
        return self._zeros[rows]

    def _op(self, kind: str, *inputs: Any, domain: str = "", **attributes: Any) -> ir.Value:
        values: Sequence[ir.Value] = [self._value(value) for value in inputs]
        node = ir.node(kind, values, attributes, domain=domain, name=next(self._names))
        node.outputs[0].name = next(self._names)
        self._graph.append(node)
        return node.outputs[0]

    def _value(self, value: Any) -> ir.Value:
        if isinstance(value, ir.Value):
            return value
        tensor = ir.tensor(np.asarray(value, order="C"), name=next(self._names))
        constant = ir.Value(
            name=tensor.name,
            shape=ir.Shape(np.shape(value)),
            type=ir.TensorType(tensor.dtype),
            const_value=tensor,
        )
        self._graph.register_initializer(constant)
        return constant

    def _replace(self, node: ir.Node, result: ir.Value) -> None:
        (old,) = node.outputs
        result.type, result.shape = old.type, old.shape
        old.replace_all_uses_with(result, replace_graph_outputs=True)
