"""Sorting, ranks, searches and counts."""

import math
from typing import Any

import torch

from ipusim import _core
from ipusim._core import DataType, ScalarOp, Value, equal, not_equal, select
from ipusim.errors import InputError
from ipusim.torch.rules.elementwise import comparable
from ipusim.torch.rules.reductions import running
from ipusim.torch.rules.table import Call, Operand, flat, floats, ordered, part, rule, total, with_an_axis


@rule("topk")
def _top_k(call: Call, x: Value, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> list[Value]:
    return list(_core.top_k(with_an_axis(ordered(x)), k, dim, largest))


@rule("sort")
def _sort(call: Call, x: Value, dim: int = -1, descending: bool = False, stable: bool | None = None) -> list[Value]:
    return _top_k(call, x, with_an_axis(x).shape[dim], dim, descending)


@rule("kthvalue")
def _kth(call: Call, x: Value, k: int, dim: int = -1, keepdim: bool = False) -> list[Value]:
    return [part(one, dim, k - 1, k) for one in _top_k(call, x, k, dim, largest=False)]


def _add_median(name: str, ignores_nan: bool) -> None:
    @rule(name)
    def median(call: Call, x: Value, dim: int | None = None, keepdim: bool = False) -> Value | list[Value]:
        if x.elements == 0:
            return call.value(math.nan)
        x, axis = (flat(x), 0) if dim is None else (with_an_axis(x), dim)
        count, nans = x.shape[axis], ordered(not_equal(x, x))
        # A NaN sorts after every number.
        lower_half = _top_k(call, x, (count + 1) // 2, axis, largest=False)[1]
        if ignores_nan:
            place = _core.gather_elements(lower_half, _core.maximum(count - 1 - total(nans, [axis]), 0) / 2, axis)
        else:
            first_nan = _core.arg_extreme(nans, ScalarOp.max, axis, False)
            place = select(total(nans, [axis]) > 0, first_nan, part(lower_half, axis, -1, count))
        value = _core.gather_elements(x, place, axis)
        return value if dim is None else [value, place]


_add_median("median", False)
_add_median("nanmedian", True)


@rule("mode")
def _mode(call: Call, x: Value, dim: int = -1, keepdim: bool = False) -> list[Value]:
    """The least of the most frequent values, at its last position."""
    values, places = _sort(call, x, dim)
    before = _core.concat([part(values, dim, 0, 1), part(values, dim, 0, -1)], dim)
    position = call.positions(values, dim)
    start_of_run = running(select(equal(values, before), 0, position), dim, _core.maximum)
    end_of_longest = _core.arg_extreme(position - start_of_run, ScalarOp.max, dim, False)
    return [_core.gather_elements(one, end_of_longest, dim) for one in (values, places)]


@rule("searchsorted")
def _searchsorted(
    call: Call, bounds: Value, x: Operand, right: bool = False, side: str | None = None, **kwargs: Any
) -> Value:
    if (sorter := kwargs.get("sorter")) is not None:
        bounds = _core.gather_elements(bounds, sorter, -1)
    dtype = torch.result_type(call.argument(0), call.argument(1))
    values, bounds = _core.unsqueeze(comparable(call, x, dtype), [-1]), comparable(call, bounds, dtype)
    bounds = _core.unsqueeze(bounds, [-2])
    beyond = values < bounds if right or side == "right" else values <= bounds
    return total(ordered(_core.logical_not(beyond)), [-1])


@rule("bucketize")
def _bucketize(call: Call, x: Operand, bounds: Value, **kwargs: Any) -> Value:
    if bounds.rank != 1:
        raise InputError(f"the boundaries must have one axis, not {bounds.rank}")
    return _searchsorted(call, bounds, x, **kwargs)


@rule("isin")
def _isin(call: Call, x: Operand, among: Operand, assume_unique: bool = False, invert: bool = False) -> Value:
    dtype = torch.result_type(call.argument(0), call.argument(1))
    matches = equal(_core.unsqueeze(comparable(call, x, dtype), [-1]), flat(comparable(call, among, dtype)))
    count = total(ordered(matches), [-1])
    return equal(count, 0) if invert else count > 0


@rule("histc")
def _histc(call: Call, x: Value, bins: int = 100, min: float = 0, max: float = 0) -> Value:
    """Equal bounds stand for the least and the greatest element."""
    x = flat(floats(x))
    if x.elements == 0:
        return call.value(0)
    low, high = call.value(min, x.dtype), call.value(max, x.dtype)
    if min == max:
        low, high = _core.reduce(x, ScalarOp.min, [0]), _core.reduce(x, ScalarOp.max, [0])
        margin = floats(equal(low, high))
        low, high = low - margin, high + margin
    inside = (x >= low) & (x <= high)
    place = _core.cast((select(inside, x, low) - low) * bins / (high - low), DataType.int32)
    counts = call.filled([bins], 0, DataType.int32)
    return _core.scatter(counts, _core.minimum(place, bins - 1), ordered(inside), 0, ScalarOp.add)
