"""PyTorch's arithmetic and layers, as ONNX operators."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import torch

from harken.export.symbol import Symbol, rule

UNARY = {"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh", "sin": "Sin", "cos": "Cos"}
UNARY |= {"log": "Log", "sqrt": "Sqrt", "neg": "Neg", "invert": "Not"}
BINARY = {"add": "Add", "sub": "Sub", "mul": "Mul", "maximum": "Max", "and": "And", "or": "Or"}
BINARY |= {"mod": "Mod", "remainder": "Mod", "eq": "Equal", "lt": "Less", "gt": "Greater"}
BINARY |= {"le": "LessOrEqual", "ge": "GreaterOrEqual"}
REDUCTIONS = {"sum": "ReduceSum", "mean": "ReduceMean", "amax": "ReduceMax"}
TYPES = {"float": torch.float32, "double": torch.float64, "long": torch.int64}


def promoted(symbol: Symbol, operands: Sequence[Any]) -> list[Symbol]:
    """Symbols and numbers, in the type that PyTorch would compute in."""

    def wider(one: Any, other: Any) -> torch.Tensor:
        has_axes = any(getattr(operand, "ndim", 0) for operand in (one, other))
        return torch.zeros([1] * has_axes, dtype=torch.result_type(one, other))

    examples = [
        torch.zeros([1] * x.ndim, dtype=x.dtype) if isinstance(x, Symbol) else x for x in operands
    ]
    dtype = reduce(wider, examples, examples[0]).dtype
    return [symbol.lift(operand, dtype) for operand in operands]


def unary(operator: str, x: Symbol) -> Symbol:
    return x.op(operator)


def binary(operator: str, one: Any, other: Any) -> Symbol:
    one, other = promoted(one if isinstance(one, Symbol) else other, [one, other])
    if operator == "Mod" and one.dtype.is_floating_point:
        raise NotImplementedError("the remainder of a float")
    one.builder.broadcast([one.value, other.value])
    result: Symbol = one.op(operator, other)
    return result


def reduction(operator: str, x: Symbol, dim: int | Sequence[int], keepdim: bool = False) -> Symbol:
    axes = x.row([dim] if isinstance(dim, int) else dim)
    counted = to(x, torch.int64) if operator == "ReduceSum" and x.dtype == torch.bool else x
    return counted.op(operator, axes, keepdims=int(keepdim))


@rule("to")
def to(x: Symbol, dtype: torch.dtype) -> Symbol:
    if not isinstance(dtype, torch.dtype):
        raise NotImplementedError(f"to({dtype})")
    return x.lift(x, dtype)


for _table, _function in ((UNARY, unary), (BINARY, binary), (REDUCTIONS, reduction)):
    for _name, _operator in _table.items():
        rule(_name)(partial(_function, _operator))
for _name, _dtype in TYPES.items():
    rule(_name)(partial(to, dtype=_dtype))

rule("ne")(lambda one, other: binary("Equal", one, other).op("Not"))
rule("square")(lambda x: x * x)
rule("rsqrt")(lambda x: x.sqrt().op("Reciprocal"))
rule("silu")(lambda x: x * x.sigmoid())
rule("gelu")(lambda x, approximate="none": x.op("Gelu", approximate=approximate))
rule("softmax")(lambda x, dim, _stacklevel=0: x.op("Softmax", axis=dim))
rule("log_softmax")(lambda x, dim, _stacklevel=0: x.op("LogSoftmax", axis=dim))
rule("argmax")(lambda x, dim: x.op("ArgMax", axis=dim, keepdims=0))
rule("matmul")(lambda one, other: one.op("MatMul", other))
rule("embedding")(lambda rows, table, norm_type=2: table.op("Gather", rows))
rule("dropout", "dropout1d")(lambda x, p: x)  # In training it is given one more keyword.
rule("clone", "contiguous")(lambda x: x)


@rule("truediv", "div")
def divide(one: Any, other: Any) -> Symbol:
    one, other, _ = promoted(one if isinstance(one, Symbol) else other, [one, other, 1.0])
    return binary("Div", one, other)


@rule("floordiv")
def floor_divide(one: Any, other: Any) -> Symbol:
    # ONNX rounds a quotient towards zero, but its remainder is Python's.
    return binary("Div", binary("Sub", one, binary("Mod", one, other)), other)


@rule("where")
def where(condition: Symbol, one: Any, other: Any) -> Symbol:
    choices = promoted(condition, [one, other])
    condition.builder.broadcast([x.value for x in (condition, *choices)])
    return condition.op("Where", *choices)


@rule("clamp")
def clamp(x: Symbol, min: float | None = None, max: float | None = None) -> Symbol:
    if any(isinstance(bound, Symbol) for bound in (min, max)):
        raise NotImplementedError("a bound that is not a number")
    x = promoted(x, [x, min or 0, max or 0])[0]
    return x.op("Clip", *(None if end is None else x.lift(end, x.dtype) for end in (min, max)))


@rule("glu")
def glu(x: Symbol, dim: int = -1) -> Symbol:
    values, gates = x.split(x.shape[dim] // 2, dim)
    return binary("Mul", values, gates.sigmoid())


@rule("linear")
def linear(x: Symbol, weight: Symbol, bias: Symbol | None = None) -> Symbol:
    if x.ndim == 2:
        return x.op("Gemm", weight, *([] if bias is None else [bias]), transB=1)
    product = x.op("MatMul", weight.mT)
    return product if bias is None else binary("Add", product, bias)


@rule("layer_norm")
def layer_norm(
    x: Symbol, shape: Sequence[int], weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Symbol:
    weight = torch.ones(shape, dtype=x.dtype) if weight is None else weight
    return x.op("LayerNormalization", weight, bias, axis=-len(shape), epsilon=float(eps))


@rule("conv1d", "conv2d")
def convolve(
    x: Symbol,
    weight: Symbol,
    bias: Symbol | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Symbol:
    if isinstance(padding, str) or x.ndim != weight.ndim:
        raise NotImplementedError("a convolution with named padding, or without a batch")
    strides, pads, dilations = (
        torch.tensor(sizes).expand(x.ndim - 2).tolist() for sizes in (stride, padding, dilation)
    )
    layout = {"strides": strides, "pads": 2 * pads, "dilations": dilations, "group": groups}
    return x.op("Conv", weight, bias, **layout)


@rule("onnx_operator")
def onnx_operator(
    name: str, inputs: Sequence[Symbol], attributes: dict[str, int], shape: Sequence[Any]
) -> Symbol:
    first, *others = inputs
    return first.op(name, *others, shape=first.name_sizes(shape), **attributes)
