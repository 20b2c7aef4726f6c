"""Sums, extremes, running totals and orders."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ipusim import _core
from ipusim._core import DataType, ScalarOp, Value, equal, select
from ipusim.torch.rules.table import RULES, Call, Operand, axes_of, floats, is_float, part, rule, total, with_an_axis

Axes = int | Sequence[int] | None


def _ordered(x: Value) -> Value:
    return _core.cast(x, DataType.int32) if x.dtype == DataType.bool else x


@rule("sum")
def _sum(call: Call, x: Value, dim: Axes = None, *args: Any, **kwargs: Any) -> Value:
    return total(_ordered(call.value(x)), axes_of(x, dim))


@rule("prod")
def _prod(call: Call, x: Value, dim: Axes = None, *args: Any, **kwargs: Any) -> Value:
    return _core.reduce(call.value(x, call.wide), ScalarOp.mul, axes_of(x, dim))


@rule("mean")
def _mean(call: Call, x: Value, dim: Axes = None, *args: Any, **kwargs: Any) -> Value:
    return _core.mean(floats(x), axes_of(x, dim))


@rule("var_mean")
def _var_mean(
    call: Call, x: Value, dim: Axes | bool = None, *args: bool, correction: float | None = None, keepdim: bool = False
) -> list[Value]:
    # The older overloads say whether it is unbiased.
    unbiased = [dim, *args] if isinstance(dim, bool) else [*args, True]
    axes = axes_of(x, None if isinstance(dim, bool) else dim)
    freedom = math.prod(x.shape[axis] for axis in axes) - (unbiased[0] if correction is None else correction)
    mean = _core.mean(floats(x), axes)
    offset = floats(x) - mean
    return [total(offset * offset, axes) / max(freedom, 0), mean]


rule("var")(lambda *args, **kwargs: _var_mean(*args, **kwargs)[0])


def norm(call: Call, x: Value, order: float, axes: Sequence[int]) -> Value:
    """Its slope at 0 is 0."""
    x = floats(x)
    if math.isinf(order):
        return _core.reduce(_core.absolute(x), ScalarOp.max if order > 0 else ScalarOp.min, axes)
    if order in (0, 1):
        return total(_core.absolute(x) if order else floats(_core.not_equal(x, 0)), axes)

    def raised(base: Value, exponent: float) -> Value:
        safe = select(equal(base, 0), 1, base)
        power = _core.square_root(safe) if exponent == 0.5 else _core.power(safe, call.value(exponent, base.dtype))
        return select(equal(base, 0), 0 if exponent > 0 else math.inf, power)

    return raised(total(x * x if order == 2 else raised(_core.absolute(x), order), axes), 1 / order)


@rule("linalg_vector_norm")
def _vector_norm(call: Call, x: Value, ord: float = 2, dim: Axes = None, *args: Any, **kwargs: Any) -> Value:
    return norm(call, x, ord, axes_of(x, dim))


def _add_extremes(name: str, op: ScalarOp) -> None:
    def extreme(call: Call, x: Value, dim: Axes = None, keepdim: bool = False) -> Value:
        return _core.reduce(_ordered(x), op, axes_of(x, dim))

    def place(call: Call, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
        x = _core.reshape(x, [x.elements]) if dim is None else with_an_axis(x)
        return _core.arg_extreme(_ordered(x), op, dim or 0, False)

    def both(call: Call, x: Value, dim: int | None = None, keepdim: bool = False) -> Value | list[Value]:
        if dim is None:
            return extreme(call, x)
        x = with_an_axis(x)
        first = place(call, x, dim)
        if not call.differentiable or not is_float(x):
            return [extreme(call, x, dim), first]
        return [total(select(equal(call.positions(x, dim), first), x, 0), [dim]), first]

    def running(call: Call, x: Value, dim: int) -> list[Value]:
        """Of equal extremes the last counts."""
        x = with_an_axis(_ordered(x))
        best = _scan(call, x, dim, lambda a, b: _core.apply(op, a, b))
        places = _scan(
            call, select(equal(x, best) | _core.not_equal(x, x), call.positions(x, dim), 0), dim, _core.maximum
        )
        return [_core.gather_elements(x, places, dim), places]

    RULES.update({f"a{name}": extreme, f"arg{name}": place, name: both, f"cum{name}": running})


_add_extremes("max", ScalarOp.max)
_add_extremes("min", ScalarOp.min)


@rule("any")
def _any(call: Call, x: Value, dim: Axes = None, keepdim: bool = False) -> Value:
    truths = _ordered(_core.cast(x, DataType.bool))
    return total(truths, [] if dim in ((), []) else axes_of(x, dim)) > 0


def _scan(call: Call, x: Value, dim: int, combine: Callable[[Value, Value], Value]) -> Value:
    """In steps of doubling reach."""
    count, reach = x.shape[dim], 1
    while reach < count:
        x = _core.concat(
            [part(x, dim, 0, reach), combine(part(x, dim, 0, count - reach), part(x, dim, reach, count))], dim
        )
        reach *= 2
    return x


@rule("cumsum")
def _cumsum(call: Call, x: Value, dim: int, **kwargs: Any) -> Value:
    return _core.cumulative_sum(with_an_axis(call.value(x, call.wide)), dim)


@rule("cumprod")
def _cumprod(call: Call, x: Value, dim: int, **kwargs: Any) -> Value:
    return _scan(call, with_an_axis(call.value(x, call.wide)), dim, lambda a, b: a * b)


@rule("logcumsumexp _logcumsumexp")
def _logcumsumexp(call: Call, x: Value, dim: int) -> Value:
    def add(a: Value, b: Value) -> Value:
        most = _core.maximum(a, b)
        return most + _core.softplus(select(equal(most, -math.inf), 0, _core.minimum(a, b) - most))

    return _scan(call, with_an_axis(floats(x)), dim, add)


@rule("topk")
def _top_k(call: Call, x: Value, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> list[Value]:
    x = with_an_axis(_ordered(x))
    values, places = _core.top_k(x, k, dim, largest)
    return [_core.gather_elements(x, places, dim) if call.differentiable else values, places]


@rule("sort")
def _sort(call: Call, x: Value, dim: int = -1, descending: bool = False, stable: bool | None = None) -> list[Value]:
    return _top_k(call, x, with_an_axis(x).shape[dim], dim, descending)


@rule("kthvalue")
def _kth(call: Call, x: Value, k: int, dim: int = -1, keepdim: bool = False) -> list[Value]:
    return [part(one, dim, k - 1, k) for one in _top_k(call, x, k, dim, largest=False)]


@rule("median")
def _median(call: Call, x: Value, dim: int | None = None, keepdim: bool = False) -> Value | list[Value]:
    """A NaN anywhere is the result."""
    x, axis = (_core.reshape(x, [x.elements]), 0) if dim is None else (with_an_axis(x), dim)
    nans = _ordered(_core.not_equal(x, x))
    middle = _kth(call, x, (x.shape[axis] + 1) // 2, axis)[1]
    place = select(total(nans, [axis]) > 0, _core.arg_extreme(nans, ScalarOp.max, axis, False), middle)
    value = _core.gather_elements(x, place, axis)
    return value if dim is None else [value, place]


@rule("searchsorted")
def _searchsorted(
    call: Call, bounds: Value, x: Operand, right: bool = False, side: str | None = None, **kwargs: Any
) -> Value:
    if (sorter := kwargs.get("sorter")) is not None:
        bounds = _core.gather_elements(bounds, sorter, -1)
    dtype = DataType.float32 if is_float(bounds) or not isinstance(x, Value) or is_float(x) else DataType.int32
    values, bounds = _core.unsqueeze(call.value(x, dtype), [-1]), _core.unsqueeze(call.value(bounds, dtype), [-2])
    beyond = values < bounds if right or side == "right" else values <= bounds
    return total(_ordered(_core.logical_not(beyond)), [-1])


rule("bucketize")(lambda call, x, bounds, **kwargs: _searchsorted(call, bounds, x, **kwargs))
