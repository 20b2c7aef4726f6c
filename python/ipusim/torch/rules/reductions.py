"""Sums, norms, extremes and running totals."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ipusim import _core
from ipusim._core import DataType, ScalarOp, Value, absolute, equal, not_equal, select
from ipusim.torch.rules.exponents import split_exponent, times_power_of_two
from ipusim.torch.rules.table import Call, axes_of, flat, floats, is_float, ordered, part, rule, total, with_an_axis

Axes = int | Sequence[int] | None


def _terms(call: Call, x: Value) -> Value:
    """PyTorch converts to the result's type before it adds or multiplies."""
    return call.value(call.value(x), call.wide)


@rule("sum")
def _sum(call: Call, x: Value, dim: Axes = None, *args: Any, **kwargs: Any) -> Value:
    return total(ordered(call.value(x)), axes_of(x, dim))


@rule("prod")
def _prod(call: Call, x: Value, dim: Axes = None, *args: Any, **kwargs: Any) -> Value:
    return _core.reduce(_terms(call, x), ScalarOp.mul, axes_of(x, dim))


@rule("mean")
def _mean(call: Call, x: Value, dim: Axes = None, *args: Any, **kwargs: Any) -> Value:
    return _core.mean(floats(x), axes_of(x, dim))


def _variance(call: Call, x: Value, dim: Axes = None, correction: float | None = None, keepdim: bool = False) -> Value:
    """It works on the differences from the first element, so that equal elements give exactly 0. The gradient of the
    standard deviation depends on that."""
    axes = axes_of(x, dim)
    freedom = math.prod(x.shape[axis] for axis in axes) - (1 if correction is None else correction)
    first = floats(x)
    for axis in axes if x.elements else ():
        first = part(first, axis, 0, 1)
    offset = floats(x) - first
    offset = offset - _core.mean(offset, axes)
    return total(offset * offset, axes) / max(freedom, 0)


def _deviation(call: Call, x: Value, dim: Axes = None, **kwargs: Any) -> Value:
    return _core.square_root(_variance(call, x, dim, **kwargs))


rule("var")(_variance)
rule("std")(_deviation)
rule("var_mean")(lambda *args, **kwargs: [_variance(*args, **kwargs), _mean(*args)])
rule("std_mean")(lambda *args, **kwargs: [_deviation(*args, **kwargs), _mean(*args)])


def norm(call: Call, x: Value, order: float, axes: Sequence[int]) -> Value:
    x = floats(x)
    if x.elements == 0 and order >= 0:
        return total(x, axes)
    if math.isinf(order):
        return _core.reduce(absolute(x), ScalarOp.max if order > 0 else ScalarOp.min, axes)
    if order == 0:
        return total(floats(not_equal(x, 0)), axes)
    if order == 1 or all(x.shape[axis] == 1 for axis in axes):
        return _core.sum_of_magnitudes(x, axes)
    if order == 2:
        return _core.euclidean_norm(x, axes)
    return _core.p_norm(x, order, lambda powers: total(powers, axes))


@rule("linalg_vector_norm")
def _vector_norm(call: Call, x: Value, ord: float = 2, dim: Axes = None, *args: Any, **kwargs: Any) -> Value:
    return norm(call, x, ord, axes_of(x, dim))


@rule("norm")
def _norm(call: Call, x: Value, p: float | None = None, dim: Axes = None, *args: Any, **kwargs: Any) -> Value:
    return norm(call, x, 2 if p is None else p, axes_of(x, dim))


@rule("logsumexp")
def _logsumexp(call: Call, x: Value, dim: Axes, keepdim: bool = False) -> Value:
    wide = floats(x)
    with _core.quietly(call.graph):
        return _core.log_sum_exp(wide, axes_of(x, dim))


def _count(x: Value, dim: Axes) -> Value:
    """Counts the true elements. Unlike in other reductions, an empty list of axes reduces none."""
    return total(ordered(_core.cast(x, DataType.bool)), [] if dim in ((), []) else axes_of(x, dim))


rule("any")(lambda call, x, dim=None, keepdim=False: _count(x, dim) > 0)
rule("all")(lambda call, x, dim=None, keepdim=False: equal(_count(_core.logical_not(x), dim), 0))


def running(x: Value, dim: int, combine: Callable[[Value, Value], Value]) -> Value:
    """A running total. `combine` takes the earlier value and then the later."""
    return _core.running_total(with_an_axis(x), dim, combine)


@rule("cumsum")
def _cumsum(call: Call, x: Value, dim: int, **kwargs: Any) -> Value:
    return _core.cumulative_sum(with_an_axis(_terms(call, x)), dim)


@rule("cumprod")
def _cumprod(call: Call, x: Value, dim: int, **kwargs: Any) -> Value:
    """The product of a middle stretch may leave a float's range when no result does, so exponents are kept apart."""
    x = with_an_axis(_terms(call, x))
    if not is_float(x):
        return running(x, dim, lambda a, b: a * b)

    def times(earlier: Sequence[Value], later: Sequence[Value]) -> list[Value]:
        (a, a_exponent), (b, b_exponent) = earlier, later
        product, exponent = a * b, a_exponent + b_exponent
        small = absolute(product) < 0.5
        return [select(small, product * 2, product), select(small, exponent - 1, exponent)]

    with _core.quietly(call.graph):
        return times_power_of_two(*_core.running_totals(split_exponent(x), dim, times))


@rule("logcumsumexp _logcumsumexp")
def _logcumsumexp(call: Call, x: Value, dim: int) -> Value:
    with _core.quietly(call.graph):
        return running(floats(x), dim, _core.log_add_exp)


def _add_extremes(name: str, op: ScalarOp) -> None:
    @rule(f"a{name}")
    def extreme(call: Call, x: Value, dim: Axes = None, keepdim: bool = False) -> Value:
        return _core.reduce(ordered(x), op, axes_of(x, dim))

    @rule(f"arg{name}")
    def place(call: Call, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
        return _core.arg_extreme(ordered(flat(x) if dim is None else with_an_axis(x)), op, dim or 0, False)

    @rule(name)
    def both(call: Call, x: Value, dim: int | None = None, keepdim: bool = False) -> Value | list[Value]:
        return extreme(call, x) if dim is None else [extreme(call, x, dim), place(call, x, dim)]

    @rule(f"cum{name}")
    def so_far(call: Call, x: Value, dim: int) -> list[Value]:
        """Where several elements equal the extreme so far, the index is that of the last."""
        x = with_an_axis(ordered(x))
        best = running(x, dim, lambda a, b: _core.apply(op, a, b))
        return [best, running(select(equal(x, best) | not_equal(x, x), call.positions(x, dim), 0), dim, _core.maximum)]


_add_extremes("max", ScalarOp.max)
_add_extremes("min", ScalarOp.min)
