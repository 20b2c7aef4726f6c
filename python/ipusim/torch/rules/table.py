"""The tables of rules and decompositions, and helpers for writing them.

A rule takes a Call and ATen's own arguments. Its result may have any type, and any shape that reshapes or broadcasts to
the right one. A decomposition takes ATen's arguments as PyTorch's tensors, and calls other operations while the model
is traced.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike

from ipusim import _core
from ipusim._core import DataType, ScalarOp, TensorType, Value
from ipusim.torch.tensors import data_type

Operand = Value | float
Rule = TypeVar("Rule", bound=Callable[..., Any])

#: By "name.overload", or by the name that all of an operation's overloads share.
RULES: dict[str, Callable[..., Any]] = {}
DECOMPOSITIONS: dict[str, Callable[..., Any]] = {}

_EXACT_IN_A_DOUBLE = 2**53
_INTEGERS: dict[DataType, type[np.integer[Any]]] = {
    DataType.int8: np.int8,
    DataType.uint8: np.uint8,
    DataType.int32: np.int32,
}
_LONG, _INT = torch.iinfo(torch.int64), torch.iinfo(torch.int32)
_DOUBLE, _FLOAT = torch.finfo(torch.float64), torch.finfo(torch.float32)
_LIMITS: dict[torch.dtype, dict[float, float]] = {
    torch.int64: {_LONG.min: _INT.min, -_LONG.max: -_INT.max, _LONG.max: _INT.max},
    torch.float64: {_DOUBLE.min: _FLOAT.min, _DOUBLE.tiny: _FLOAT.tiny, _DOUBLE.max: _FLOAT.max},
}


def narrowed_limit(number: float, dtype: torch.dtype) -> float:
    """The device's limit in place of one of `dtype`. Any other number stays as it is."""
    return _LIMITS.get(dtype, {}).get(number, number)


def _wrapped(number: int, dtype: type[np.integer[Any]]) -> int:
    limits = np.iinfo(dtype)
    return int((number - limits.min) % 2**limits.bits + limits.min)


def _adding_to(table: dict[str, Callable[..., Any]], names: str) -> Callable[[Rule], Rule]:
    def add(function: Rule) -> Rule:
        table.update(dict.fromkeys(names.split(), function))
        return function

    return add


def rule(names: str) -> Callable[[Rule], Rule]:
    return _adding_to(RULES, names)


def decomposition(names: str) -> Callable[[Rule], Rule]:
    """Registers a decomposition, which is tried before the rule and before PyTorch's own decomposition. It may
    return NotImplemented to leave the operation to those."""
    return _adding_to(DECOMPOSITIONS, names)


def formula(names: str) -> Callable[[Rule], Rule]:
    """A rule of several steps that needs no Call. It gets its tensors as float32, and raises no floating-point trap,
    since the branches that it does not take may overflow or divide by zero."""

    def add(function: Rule) -> Rule:
        def build(call: Call, *args: Any, **kwargs: Any) -> Any:
            with _core.quietly(call.graph):
                return function(*(floats(x) if isinstance(x, Value) else x for x in args), **kwargs)

        rule(names)(build)
        return function

    return add


@dataclass
class Call:
    graph: _core.Graph
    #: The positional arguments and the results as PyTorch has them, with tensors that have no data.
    arguments: Sequence[Any]
    results: Sequence[Any]

    @property
    def result(self) -> torch.Tensor:
        """The first result as PyTorch has it: a tensor without data."""
        tensor: torch.Tensor = next(one for one in self.results if one is not None)
        return tensor

    @property
    def dtype(self) -> DataType:
        return _core.narrowed(data_type(self.result.dtype))

    @property
    def shape(self) -> list[int]:
        return list(self.result.shape)

    @property
    def wide(self) -> DataType:
        """The type in which sums and formulas of several steps are computed."""
        return DataType.float32 if self.result.is_floating_point() else DataType.int32

    def argument(self, index: int) -> Any:
        """As PyTorch has it: a tensor without data, or a number."""
        return self.arguments[index]

    def value(self, x: Operand, dtype: DataType | None = None) -> Value:
        dtype = self.dtype if dtype is None else dtype
        return stored_as(x, dtype) if isinstance(x, Value) else self.filled([], x, dtype)

    def filled(self, shape: Sequence[int], number: float, dtype: DataType | None = None) -> Value:
        """A whole number wraps round a narrower integer type, as it does on the host."""
        dtype = self.dtype if dtype is None else dtype
        if dtype == DataType.int64 or (dtype == DataType.int32 and self.result.dtype == torch.int64):
            if isinstance(number, int) and abs(number) > _EXACT_IN_A_DOUBLE:
                return _core.broadcast_to(self.constant(np.int64(_wrapped(number, np.int64))), shape)
        elif dtype in _INTEGERS and isinstance(number, int):
            number = _wrapped(number, _INTEGERS[dtype])
        return self.graph.filled(TensorType(dtype, shape), float(number))

    def chosen(self, x: Operand) -> Value:
        """As `value`, for what is stored or compared and not computed with: there the limits of int64 and float64 stand
        for those of the device's types."""
        return self.value(x if isinstance(x, Value) else narrowed_limit(x, self.result.dtype))

    def constant(self, data: ArrayLike) -> Value:
        return self.graph.constant(np.asarray(data, order="C"))

    def positions(self, like: Value, axis: int) -> Value:
        """0, 1, ... along an axis, for broadcasting."""
        shape = [extent if i == axis % like.rank else 1 for i, extent in enumerate(like.shape)]
        return _core.positions(self.graph, shape, axis % like.rank)


def stored_as(x: Value, dtype: DataType) -> Value:
    """PyTorch's conversion, which saturates for E4M3, as that has no infinity."""
    saturates = dtype == DataType.float8_e4m3fn and x.dtype != dtype
    return _core.saturated_cast(x, dtype) if saturates else _core.cast(x, dtype)


def floats(x: Value) -> Value:
    return _core.cast(x, DataType.float32)


def is_float(x: Value) -> bool:
    return _core.format_of(x.dtype).is_float


def is_narrow_float(dtype: DataType) -> bool:
    """Whether the type has fewer than 32 bits, so that it is computed in float32 and then rounded."""
    return _core.format_of(dtype).is_narrow_float


def ordered(x: Value) -> Value:
    """Truth values as the integers 0 and 1, which can be added and sorted."""
    return _core.cast(x, DataType.int32) if x.dtype == DataType.bool else x


def flat(x: Value) -> Value:
    return _core.reshape(x, [x.elements])


def with_an_axis(x: Value) -> Value:
    """PyTorch lets a scalar have the axis 0 or -1."""
    return x if x.rank else _core.reshape(x, [1])


def axes_of(x: Value, dim: int | Sequence[int] | None) -> list[int]:
    """None and no axes both mean all."""
    listed = [dim] if isinstance(dim, int) else list(dim or range(x.rank))
    return sorted(axis % x.rank for axis in listed) if x.rank else []


def total(x: Value, axes: Sequence[int]) -> Value:
    return _core.reduce(x, ScalarOp.add, axes)


def part(x: Value, axis: int, start: int, stop: int, step: int = 1) -> Value:
    return _core.slice_of(x, axis, start, stop, step)


def per_channel(x: Value, rank: int) -> Value:
    return _core.reshape(x, [x.elements] + [1] * (rank - 2))


def gradient_through(function: Callable[[Value], Value], x: Value, gradient: Value) -> Value:
    """For PyTorch's backward operations: the compiler's own gradient of the forward one."""
    own = _core.distinct(x)
    y = function(own)
    return _core.gradients([y], [_core.reshape(_core.cast(gradient, y.dtype), y.shape)], [own])[0]
