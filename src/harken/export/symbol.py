"""A stand-in for a tensor. What PyTorch code does with it becomes ONNX operators.

PyTorch hands any call with such an argument to its `__torch_function__`, which finds a rule by
the function's name. Calls on weights alone just run, and their results become constants.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, partialmethod
from typing import Any, ClassVar, NoReturn, TypeVar

import numpy as np
import onnx_ir as ir
import torch
from onnx_ir.tensor_adapters import from_torch_dtype, to_torch_dtype
from torch import Tensor

from harken.export.builder import Builder, Dimension

Rule = TypeVar("Rule", bound=Callable[..., Any])
RULES: dict[str, Callable[..., Any]] = {}
ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "matmul", "and", "or")
OTHER_OPERATORS = ("lt", "le", "gt", "ge", "eq", "ne", "neg", "invert")


def rule(*names: str) -> Callable[[Rule], Rule]:
    """Serves the functions, methods and operators of these names.

    It takes their arguments, less those keywords that are None or False. For what it cannot do
    exactly, it has no parameter, or raises NotImplementedError.
    """

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


@dataclass(eq=False)
class Symbol:
    builder: Builder
    weight_names: Mapping[Tensor, str]
    value: ir.Value

    device: ClassVar = torch.device("cpu")
    is_cuda: ClassVar = False

    @property
    def dtype(self) -> torch.dtype:
        assert self.value.dtype is not None
        return to_torch_dtype(self.value.dtype)

    @property
    def dimensions(self) -> list[Dimension]:
        return self.builder.shape(self.value)

    @property
    def ndim(self) -> int:
        return len(self.dimensions)

    @property
    def shape(self) -> tuple[Any, ...]:
        """A size that varies is a symbol too, so it cannot end up in the graph as a number."""
        return tuple(
            size if isinstance(size, int) else self.beside(self.builder.size(size))
            for size in self.dimensions
        )

    @property
    def mT(self) -> Any:
        return self.transpose(-2, -1)

    def op(self, operator: str, *others: Any, **attributes: Any) -> "Symbol":
        return self.ops(operator, *others, **attributes)[0]

    def ops(self, operator: str, *others: Any, **attributes: Any) -> list["Symbol"]:
        """An ONNX operator with this as its first input. Lists of integers become constants."""
        inputs = [None if other is None else self.lift(other).value for other in (self, *others)]
        return list(map(self.beside, self.builder.node(operator, inputs, **attributes)))

    def lift(self, other: Any, dtype: torch.dtype | None = None) -> "Symbol":
        """A symbol, a tensor or numbers, as a symbol of this graph."""
        if isinstance(other, Symbol):
            is_ready = dtype in (None, other.dtype)
            return other if is_ready or not dtype else other.op("Cast", to=from_torch_dtype(dtype))
        tensor = torch.as_tensor(other, dtype=dtype)
        name = self.weight_names.get(tensor)
        return self.beside(self.builder.constant(tensor.numpy(force=True), name))

    def row(self, sizes: Sequence[Any]) -> "Symbol":
        """Integers and varying sizes, as one tensor."""
        if not any(isinstance(size, Symbol) for size in sizes):
            return self.lift(np.array(sizes, np.int64))
        first, *others = (s[None] if isinstance(s, Symbol) else self.row([s]) for s in sizes)
        joined: Symbol = first.op("Concat", *others, axis=0) if others else first
        return joined

    def name_sizes(self, sizes: Sequence[Any]) -> list[Dimension]:
        return [self.builder.size_name(s.value) if isinstance(s, Symbol) else s for s in sizes]

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name = function.__name__.removeprefix("__").removesuffix("__")
        return _apply(name, *args, **(kwargs or {}))

    def __getattr__(self, name: str) -> Any:
        if name not in RULES:
            raise AttributeError(f"there is no rule for {name}")
        return partial(_apply, name, self)

    def __getitem__(self, index: Any) -> Any:
        return _apply("getitem", self, index)

    def beside(self, value: ir.Value) -> "Symbol":
        return Symbol(self.builder, self.weight_names, value)


def _apply(name: str, /, *args: Any, **kwargs: Any) -> Any:
    if name not in RULES:
        raise NotImplementedError(f"there is no rule for {name}")
    given = {key: item for key, item in kwargs.items() if item is not None and item is not False}
    symbol = next(item for item in _leaves([*args, *given.values()]) if isinstance(item, Symbol))

    def lifted(item: Any) -> Any:
        if isinstance(item, list | tuple):
            return (list if isinstance(item, list) else tuple)(map(lifted, item))
        return symbol.lift(item) if isinstance(item, Tensor) else item

    return RULES[name](*lifted(args), **{key: lifted(item) for key, item in given.items()})


def _leaves(item: Any) -> list[Any]:
    if isinstance(item, slice):
        return [item.start, item.stop, item.step]
    is_nested = isinstance(item, list | tuple)
    return [leaf for part in item for leaf in _leaves(part)] if is_nested else [item]


def _operate(symbol: Symbol, name: str, *others: Any) -> Any:
    return _apply(name, symbol, *others)


def _operate_reflected(symbol: Symbol, name: str, other: Any) -> Any:
    # Quantising looks for a factor or a bias in the second place.
    return _apply(name, *((symbol, other) if name in ("add", "mul") else (other, symbol)))


def _refuse(symbol: Symbol, name: str, *others: Any) -> NoReturn:
    raise NotImplementedError(f"there is no rule for {name}")


for _name in (*ARITHMETIC, *OTHER_OPERATORS):
    setattr(Symbol, f"__{_name}__", partialmethod(_operate, _name))
for _name in ARITHMETIC:
    setattr(Symbol, f"__r{_name}__", partialmethod(_operate_reflected, _name))
# Python's defaults would be silently wrong: a change in place must show in every view.
for _name in ("bool", "iter", *(f"i{name}" for name in ARITHMETIC)):
    setattr(Symbol, f"__{_name}__", partialmethod(_refuse, _name))
