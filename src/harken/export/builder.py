"""An ONNX graph under construction, in which every value has its type and shape."""

from collections.abc import Sequence
from itertools import count, pairwise
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import NDArray
from onnx_ir.passes.common import RemoveUnusedNodesPass

OPSET, IR_VERSION = 21, 10
# Equal constants up to this size are one, and shape inference may read them.
SMALL_CONSTANT = 512

Dimension = int | str
"""A fixed size, or the name of one that varies."""


class Builder:
    def __init__(self) -> None:
        self.graph = ir.Graph([], [], nodes=[], opset_imports={"": OPSET}, name="main")
        self._numbers = count()
        self._made: dict[object, Any] = {}
        self._axes: dict[str, tuple[ir.Value, int]] = {}
        """Where each varying size first appeared, oldest first."""
        self._sizes: dict[str, ir.Value] = {}
        self._older: dict[str, str] = {}

    def input(self, name: str, dtype: ir.DataType, shape: Sequence[Dimension]) -> ir.Value:
        self.graph.inputs.append(value := ir.Value(name=name))
        self._describe(value, dtype, shape)
        return value

    def constant(self, array: NDArray[Any], name: str | None = None) -> ir.Value:
        name, is_small = name or self._new_name(), array.size <= SMALL_CONSTANT
        is_counting = array.dtype == np.int64 and np.array_equal(array, np.arange(array.size))
        if is_counting and not is_small:
            # Whisper's 30 s of sample numbers would take megabytes.
            bounds = [self.constant(np.array(bound)) for bound in (0, array.size, 1)]
            return self.node("Range", bounds, array.shape)[0]
        key = (array.dtype, array.shape, array.tobytes()) if is_small else name
        if key not in self._made:
            tensor = ir.tensor(array, name=name)
            self._made[key] = ir.val(name, tensor.dtype, array.shape, const_value=tensor)
            self.graph.register_initializer(self._made[key])
        value: ir.Value = self._made[key]
        return value

    def node(
        self,
        operator: str,
        inputs: Sequence[ir.Value | None],
        shape: Sequence[Dimension | None] | None = None,
        outputs: int = 1,
        **attributes: Any,
    ) -> Sequence[ir.Value]:
        """With a `shape`, the type is the first input's. Otherwise ONNX infers both."""
        key = (operator, *inputs, repr(attributes))
        if key not in self._made:
            domain, _, kind = operator.rpartition("::")
            self.graph.opset_imports.setdefault(domain, 1)
            results = [ir.Value(name=self._new_name()) for _ in range(outputs)]
            node = ir.node(kind, inputs, attributes, domain=domain, outputs=results)
            self.graph.append(node)
            if shape is None:
                self._infer(node)
            else:
                assert inputs[0] is not None and inputs[0].dtype is not None
                self._describe(results[0], inputs[0].dtype, shape)
            self._made[key] = results
        values: Sequence[ir.Value] = self._made[key]
        return values

    def shape(self, value: ir.Value) -> list[Dimension]:
        assert value.shape is not None
        return [size if isinstance(size, int) else self._oldest(str(size)) for size in value.shape]

    def size(self, name: str) -> ir.Value:
        """The scalar that holds a varying size."""
        if name not in self._sizes:
            value, axis = self._axes[name]
            row = self.node("Shape", [value], start=axis, end=axis + 1)
            (self._sizes[name],) = self.node("Squeeze", row)
        return self._sizes[name]

    def size_name(self, scalar: ir.Value) -> str:
        """The reverse of `size`."""
        name = next((name for name, size in self._sizes.items() if size is scalar), scalar.name)
        assert name is not None
        self._sizes[name] = scalar
        return self._oldest(name)

    def broadcast(self, values: Sequence[ir.Value]) -> None:
        """Varying sizes that meet are one size, as they are to PyTorch's exporter."""
        for axis in range(1, 1 + max(len(self.shape(value)) for value in values)):
            met = {shape[-axis] for shape in map(self.shape, values) if axis <= len(shape)}
            names = [name for name in self._axes if name in met]
            self._older |= {newer: older for older, newer in pairwise(names)}

    def finish(self, outputs: Sequence[ir.Value]) -> ir.Model:
        for value in outputs:
            while value.is_graph_output() or value.producer() is None:
                (value,) = self.node("Identity", [value])
            self.graph.outputs.append(value)
        for node in self.graph:
            for value in node.outputs:
                value.shape = ir.Shape(self.shape(value))
        model = ir.Model(self.graph, ir_version=IR_VERSION, producer_name="harken")
        RemoveUnusedNodesPass()(model)
        return model

    def _infer(self, node: ir.Node) -> None:
        types, constants = {}, {}
        for value in filter(None, node.inputs):
            assert value.name and value.dtype
            types[value.name] = onnx.helper.make_tensor_type_proto(value.dtype, self.shape(value))
            if value.const_value is not None and value.const_value.size <= SMALL_CONSTANT:
                constants[value.name] = ir.serde.serialize_tensor(value.const_value)
        # In ONNX 1.18 only the strict comparisons can infer.
        schema = onnx.defs.get_schema(node.op_type.removesuffix("OrEqual"), OPSET)
        try:
            found = onnx.shape_inference.infer_node_outputs(
                schema, ir.serde.serialize_node(node), types, constants
            )
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            raise NotImplementedError(str(error)) from error
        for value in node.outputs:
            tensor = found[value.name or ""].tensor_type
            if not tensor.HasField("shape"):
                raise NotImplementedError(f"the shape of this {node.op_type}")
            shape = [
                size.dim_value if size.HasField("dim_value") else size.dim_param or None
                for size in tensor.shape.dim
            ]
            self._describe(value, ir.DataType(tensor.elem_type), shape)

    def _describe(
        self, value: ir.Value, dtype: ir.DataType, shape: Sequence[Dimension | None]
    ) -> None:
        sizes = [self._new_name() if size is None else size for size in shape]
        value.dtype, value.shape = dtype, ir.Shape(sizes)
        for axis, size in enumerate(sizes):
            if isinstance(size, str):
                self._axes.setdefault(size, (value, axis))

    def _oldest(self, name: str) -> str:
        return self._oldest(self._older[name]) if name in self._older else name

    def _new_name(self) -> str:
        return f"v{next(self._numbers)}"
