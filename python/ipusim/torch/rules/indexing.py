"""Picking and replacing elements by run-time indices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ipusim import _core
from ipusim._core import DataType, ScalarOp, Value, select
from ipusim.errors import InputError
from ipusim.torch.rules.table import Call, Operand, floats, is_float, part, rule, with_an_axis

_FOLDS = {"sum": "add", "add": "add", "mean": "add", "prod": "mul", "multiply": "mul", "amax": "max", "amin": "min"}


@rule("index_select")
def _index_select(call: Call, x: Value, dim: int, index: Value) -> Value:
    return _core.gather(with_an_axis(x), index, dim, False)


def _within(x: Value, shape: Sequence[int], free_axis: int | None = None) -> Value:
    for axis, extent in enumerate(shape):
        x = x if axis == free_axis else part(x, axis, 0, extent)
    return x


def _not_negative(index: Value) -> Value:
    """The graph's own operations would count those from the end, and refuse only what is out of range."""
    return select(index < 0, 2**31 - 1, index)


@rule("gather")
def _gather(call: Call, x: Value, dim: int, index: Value, **kwargs: Any) -> Value:
    x, index = with_an_axis(x), with_an_axis(index)
    return _core.gather_elements(_within(x, index.shape, dim % x.rank), _not_negative(index), dim)


@rule("scatter")
def _scatter(call: Call, x: Value, dim: int, index: Value, source: Operand, reduce: str | None = None) -> Value:
    index, updates = with_an_axis(index), with_an_axis(call.value(source, x.dtype))
    is_number = updates.elements == 1
    updates = (
        _core.broadcast_to(_core.reshape(updates, []), index.shape) if is_number else _within(updates, index.shape)
    )
    op = ScalarOp.cast if reduce is None else ScalarOp[_FOLDS[reduce]]
    return _core.scatter_elements(with_an_axis(x), _not_negative(index), updates, dim, op)


rule("scatter_add")(lambda call, x, dim, index, source: _scatter(call, x, dim, index, source, "add"))


@rule("scatter_reduce")
def _scatter_reduce(
    call: Call, x: Value, dim: int, index: Value, source: Value, reduce: str, include_self: bool = True
) -> Value:
    counts = _scatter(call, call.filled(x.shape, 0, DataType.int32), dim, index, 1, "add")
    most = math.inf if is_float(x) else 2**31 - 1
    neutral = {"add": 0, "mul": 1, "max": -most, "min": most}[_FOLDS[reduce]]
    result = _scatter(call, x if include_self else select(counts > 0, neutral, x), dim, index, source, reduce)
    if reduce != "mean":
        return result
    divisor = call.value(_core.maximum(counts + int(include_self), 1))
    return result / divisor if is_float(x) else _core.apply(ScalarOp.floor, floats(result) / floats(divisor))


@rule("index_reduce")
def _index_reduce(call: Call, x: Value, dim: int, index: Value, source: Value, reduce: str, **kwargs: bool) -> Value:
    lined_up = _core.reshape(index, [extent if axis == dim % x.rank else 1 for axis, extent in enumerate(source.shape)])
    return _scatter_reduce(call, x, dim, _core.broadcast_to(lined_up, source.shape), source, reduce, **kwargs)


class _Points:
    """Advanced indexing as points in the indexed axes, which are moved to the front."""

    def __init__(self, x: Value, indices: Sequence[Value | None]) -> None:
        given = {axis: index for axis, index in enumerate(indices) if index is not None}
        if any(index.dtype in (DataType.bool, DataType.uint8) for index in given.values()):
            raise InputError("what a mask picks has a shape that depends on the data; use torch.where")
        self.axes = list(given)
        self.order = self.axes + [axis for axis in range(x.rank) if axis not in given]
        self.front = _core.transpose(x, self.order)
        self.shape = list(np.broadcast_shapes(*(index.shape for index in given.values())))
        columns = [_core.unsqueeze(_core.broadcast_to(index, self.shape), [-1]) for index in given.values()]
        self.points = _core.concat(columns, -1)
        # If the indexed axes are neighbours, the points' own take their place.
        before = self.axes[0] if self.axes[-1] - self.axes[0] + 1 == len(self.axes) else 0
        rank, others = len(self.shape), x.rank - len(self.axes)
        self.result_order = [*range(rank, rank + before), *range(rank), *range(rank + before, rank + others)]


def _inverse(order: Sequence[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


@rule("index _unsafe_index")
def _index(call: Call, x: Value, indices: Sequence[Value | None]) -> Value:
    at = _Points(x, indices)
    if len(at.axes) == 1:
        return _core.gather(x, _core.reshape(at.points, at.shape), at.axes[0], True)
    return _core.transpose(_core.gather_points(at.front, at.points, 0), at.result_order)


@rule("index_put _unsafe_index_put")
def _index_put(call: Call, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool = False) -> Value:
    values = call.value(values)
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(given) == 1 and given[0][1].dtype == DataType.bool:
        axis, mask = given[0]
        after = x.rank - axis - mask.rank
        # Values that are the same for all that the mask picks need no count.
        if math.prod(values.shape[: max(values.rank - after, 0)]) == 1:
            values = _core.reshape(values, values.shape[max(values.rank - after, 0) :])
            return select(_core.reshape(mask, mask.shape + [1] * after), x + values if accumulate else values, x)
    at = _Points(x, indices)
    shape = at.shape + at.front.shape[len(at.axes) :]
    wanted = [shape[axis] for axis in at.result_order]
    values = _core.reshape(values, values.shape[max(values.rank - len(wanted), 0) :])
    updates = _core.transpose(_core.broadcast_to(values, wanted), _inverse(at.result_order))
    result = _core.scatter_points(at.front, at.points, updates, ScalarOp.add if accumulate else ScalarOp.cast)
    return _core.transpose(result, _inverse(at.order))


@rule("masked_scatter")
def _masked_scatter(call: Call, x: Value, mask: Value, source: Value) -> Value:
    mask = _core.reshape(_core.broadcast_to(mask, call.shape), [math.prod(call.shape)])
    places = _core.maximum(_core.cumulative_sum(_core.cast(mask, DataType.int32), 0) - 1, 0)
    taken = _core.gather(_core.reshape(source, [source.elements]), places, 0, False)
    return select(mask, taken, _core.reshape(_core.broadcast_to(x, call.shape), mask.shape))
