"""PyTorch's ways to make, index and rearrange tensors, as ONNX operators."""

import math
from collections import Counter
from collections.abc import Sequence
from types import EllipsisType
from typing import Any

import torch

from harken.export.arithmetic_rules import promoted
from harken.export.builder import Dimension
from harken.export.symbol import Symbol, rule

END = torch.iinfo(torch.int64).max


def _listed(sizes: Sequence[Any]) -> list[Any]:
    """PyTorch takes them one by one, or as one sequence."""
    return list(sizes[0] if isinstance(sizes[0], list | tuple) else sizes)


@rule("arange")
def arange(end: Symbol, *, device: object = None) -> Symbol:
    return end.lift(0).op("Range", end, 1, shape=end.name_sizes([end]))


@rule("expand")
def expand(x: Symbol, *sizes: Any) -> Symbol:
    wanted = _listed(sizes)
    own = [1] * (len(wanted) - x.ndim) + x.dimensions
    shape = [old if new == -1 else new for old, new in zip(own, x.name_sizes(wanted), strict=True)]
    factors = [1 if old == new else size for old, new, size in zip(own, shape, wanted, strict=True)]
    return x.op("Expand", x.row(factors), shape=shape)


@rule("view", "reshape")
def reshape(x: Symbol, *sizes: Any) -> Symbol:
    wanted = _listed(sizes)
    old, new = x.dimensions, x.name_sizes(wanted)
    shape = [_left_over(old, new) if size == -1 else size for size in new]
    # To ONNX a zero is the size that the axis had, which saves building the shape at run time.
    varying = [axis for axis, size in enumerate(new) if isinstance(size, str)]
    if 0 not in new and all(old[axis : axis + 1] == [new[axis]] for axis in varying):
        copying = [0 if axis in varying else size for axis, size in enumerate(new)]
        return x.op("Reshape", x.row(copying), shape=shape)
    return x.op("Reshape", x.row(wanted), shape=shape, allowzero=int(-1 not in new))


def _left_over(old: Sequence[Dimension], new: Sequence[Dimension]) -> int | None:
    """What -1 stands for, if that does not vary."""
    before, after = (Counter(s for s in sizes if isinstance(s, str)) for sizes in (old, new))
    total, taken = (math.prod(s for s in sizes if isinstance(s, int)) for sizes in (old, new))
    return total // -taken if before == after else None


@rule("flatten")
def flatten(x: Symbol, start_dim: int = 0, end_dim: int = -1) -> Symbol:
    joined = slice(start_dim, end_dim % x.ndim + 1)
    sizes = [size for size in x.dimensions[joined] if isinstance(size, int)]
    size = math.prod(sizes) if sizes == x.dimensions[joined] else -1
    return reshape(x, *x.shape[: joined.start], size, *x.shape[joined.stop :])


@rule("unflatten")
def unflatten(x: Symbol, dim: int, sizes: Sequence[Any]) -> Symbol:
    return reshape(x, *x.shape[:dim], *sizes, *x.shape[dim % x.ndim + 1 :])


@rule("squeeze")
def squeeze(x: Symbol, dim: int) -> Symbol:
    return x.op("Squeeze", [dim]) if x.shape[dim] == 1 else x


@rule("permute")
def permute(x: Symbol, *axes: Any) -> Symbol:
    order = [axis % x.ndim for axis in _listed(axes)]
    if x.value.const_value is None:
        return x.op("Transpose", perm=order)
    # ONNX Runtime would otherwise copy the weight each time that it loads the graph.
    weight = x.value.const_value.numpy().transpose(order)
    return x.beside(x.builder.constant(weight, f"{x.value.name}{order}"))


@rule("transpose")
def transpose(x: Symbol, one: int, other: int) -> Symbol:
    axes = list(range(x.ndim))
    axes[one], axes[other] = axes[other], axes[one]
    return permute(x, axes)


@rule("cat")
def concatenate(parts: Sequence[Symbol], dim: int = 0) -> Symbol:
    parts = promoted(parts[0], parts)
    first, *others = [part for part in parts if part.dimensions[dim] != 0] or parts
    return first.op("Concat", *others, axis=dim) if others else first


@rule("split")
def split(x: Symbol, sizes: int | Sequence[int], dim: int = 0) -> tuple[Symbol, ...]:
    if isinstance(sizes, int):
        sizes = [min(sizes, x.shape[dim] - start) for start in range(0, x.shape[dim], sizes)]
    return tuple(x.ops("Split", x.row(sizes), outputs=len(sizes), axis=dim))


@rule("pad")
def pad(x: Symbol, pad: Sequence[int], mode: str = "constant", value: float = 0) -> Symbol:
    if mode not in ("constant", "reflect"):
        raise NotImplementedError(f"{mode} padding")
    ends = [*map(int, pad), *[0] * (2 * x.ndim - len(pad))]  # In pairs, from the last axis.
    return x.op("Pad", ends[-2::-2] + ends[::-2], x.lift(value, x.dtype), mode=mode)


@rule("getitem")
def index(x: Symbol, key: Any) -> Symbol:
    parts = list(key) if isinstance(key, tuple) else [key]
    picks = [part for part in parts if not isinstance(part, slice | EllipsisType | None)]
    if len(picks) > 1 and not all(isinstance(pick, int) for pick in picks):
        raise NotImplementedError("a tensor of indices beside other indices")
    unnamed = x.ndim - sum(part is not None and part is not ... for part in parts)
    axis = 0
    for part in parts:
        rank = x.ndim
        if part is ...:
            axis += unnamed
        elif part is None:
            x, axis = x.unsqueeze(axis), axis + 1
        elif isinstance(part, slice):
            x, axis = _sliced(x, axis, part), axis + 1
        else:
            x = x.op("Gather", part, axis=axis)
            axis += x.ndim - rank + 1
    return x


def _sliced(x: Symbol, axis: int, part: slice) -> Symbol:
    bounds = [part.start, part.stop, part.step]
    if all(bound is None for bound in bounds):
        return x
    shape: list[Dimension | None] = [*x.dimensions]
    is_fixed = not any(isinstance(size, Symbol) for size in (x.shape[axis], *bounds))
    shape[axis] = len(range(x.shape[axis])[part]) if is_fixed else None
    start, stop, step = (
        x.row([default if bound is None else bound])
        for bound, default in zip(bounds, (0, END, 1), strict=True)
    )
    return x.op("Slice", start, stop, [axis], step, shape=shape)


rule("gather")(lambda x, dim, index: x.op("GatherElements", index, axis=dim))
rule("index_select")(lambda x, dim, index: x.op("Gather", index, axis=dim))
rule("unsqueeze")(lambda x, dim: x.op("Unsqueeze", [dim]))
rule("stack")(lambda parts, dim=0: concatenate([part.unsqueeze(dim) for part in parts], dim))
rule("unbind")(lambda x: tuple(x[index] for index in range(x.shape[0])))
rule("expand_as")(lambda x, other: expand(x, other.shape))
rule("full_like")(lambda x, number: expand(x.lift(number, x.dtype), x.shape))
rule("zeros_like")(lambda x: x.full_like(0))
rule("new_tensor")(lambda x, numbers, dtype=None: x.lift(numbers, dtype or x.dtype))
rule("new_zeros")(lambda x, shape, dtype=None: expand(x.new_tensor(0, dtype), shape))
