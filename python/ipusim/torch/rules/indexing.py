"""Picking and replacing elements by run-time indices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ipusim import _core
from ipusim._core import DataType, ScalarOp, Value, select
from ipusim.errors import InputError
from ipusim.torch.rules.table import Call, Operand, decomposition, flat, is_float, ordered, part, rule, with_an_axis

_FOLDS = {
    **dict.fromkeys(("sum", "add", "mean"), ScalarOp.add),
    **dict.fromkeys(("prod", "multiply"), ScalarOp.mul),
    **dict.fromkeys(("amax", "max"), ScalarOp.max),
    **dict.fromkeys(("amin", "min"), ScalarOp.min),
}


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
    if index.elements == 0:
        return x
    x, index = with_an_axis(x), with_an_axis(index)
    if isinstance(source, Value):
        updates = _within(with_an_axis(source), index.shape)
    else:
        updates = _core.broadcast_to(call.chosen(source), index.shape)
    if reduce is None:
        return _core.scatter_elements(x, _not_negative(index), updates, dim, ScalarOp.cast)
    return _core.scatter_elements(ordered(x), _not_negative(index), ordered(updates), dim, _FOLDS[reduce])


rule("scatter_add")(lambda call, x, dim, index, source: _scatter(call, x, dim, index, source, "add"))


@rule("scatter_reduce")
def _scatter_reduce(
    call: Call, x: Value, dim: int, index: Value, source: Value, reduce: str, include_self: bool = True
) -> Value:
    if index.elements == 0:
        return x
    ones = call.filled(index.shape, 1, DataType.int32)
    counts = _scatter(call, call.filled(x.shape, 0, DataType.int32), dim, index, ones, "add")
    x, source = with_an_axis(call.value(x, call.wide)), call.value(source, call.wide)
    if not include_self:
        # A fold over nothing is the element that changes nothing.
        x = select(counts > 0, _core.reduce(call.filled([0], 0, call.wide), _FOLDS[reduce], [0]), x)
    result = _scatter(call, x, dim, index, source, reduce)
    if reduce != "mean":
        return result
    divisor = call.value(_core.maximum(counts + int(include_self), 1), call.wide)
    return (
        result / divisor if is_float(x) else _core.floored_quotient(call.value(call.value(result), call.wide), divisor)
    )


@rule("index_reduce")
def _index_reduce(call: Call, x: Value, dim: int, index: Value, source: Value, reduce: str, **kwargs: bool) -> Value:
    source = with_an_axis(source)
    shape = [extent if axis == dim % source.rank else 1 for axis, extent in enumerate(source.shape)]
    lined_up = _core.broadcast_to(_core.reshape(index, shape), source.shape)
    return _scatter_reduce(call, x, dim, lined_up, source, reduce, **kwargs)


def _replaced_or_added(x: Value, axis: int, index: Value, source: Value, adds: bool) -> Value:
    """`source` has a slice along the axis for each of the indices, or is one element for all."""
    x = with_an_axis(x)
    shape = [index.elements if i == axis % x.rank else extent for i, extent in enumerate(x.shape)]
    updates = _core.reshape(source, shape) if source.rank else _core.broadcast_to(source, shape)
    if adds:
        return _core.scatter(ordered(x), flat(index), ordered(updates), axis, ScalarOp.add)
    return _core.scatter(x, flat(index), updates, axis, ScalarOp.cast)


@rule("index_add")
def _index_add(call: Call, x: Value, dim: int, index: Value, source: Value, alpha: float = 1) -> Value:
    if alpha != 1:
        x, source = call.value(x, call.wide), call.value(source, call.wide) * call.value(alpha, call.wide)
    return _replaced_or_added(x, dim, _not_negative(index), source, adds=True)


@rule("index_copy")
def _index_copy(call: Call, x: Value, dim: int, index: Value, source: Value) -> Value:
    return _replaced_or_added(x, dim, _not_negative(index), source, adds=False)


@rule("index_fill")
def _index_fill(call: Call, x: Value, dim: int, index: Value, value: Operand) -> Value:
    return _replaced_or_added(x, dim, index, call.chosen(value), adds=False)


@rule("put")
def _put(call: Call, x: Value, index: Value, source: Value, accumulate: bool = False) -> Value:
    return _replaced_or_added(flat(x), 0, index, source, accumulate)


rule("take")(lambda call, x, index: _core.gather(flat(x), index, 0, True))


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

    def in_own_order(self, call: Call, x: Value) -> Value:
        """The points in all of the axes up to the last indexed one, with one for each position along the others."""
        others = [axis for axis in range(self.axes[-1]) if axis not in self.axes]
        shape = self.shape + [x.shape[axis] for axis in others] + [1]
        points = _core.reshape(self.points, self.shape + [1] * len(others) + [len(self.axes)])
        columns = {axis: part(points, -1, i, i + 1) for i, axis in enumerate(self.axes)}
        columns |= {axis: _core.positions(call.graph, shape, len(self.shape) + i) for i, axis in enumerate(others)}
        return _core.concat([_core.broadcast_to(columns[axis], shape) for axis in sorted(columns)], -1)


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
    if accumulate:
        x, values = ordered(x), ordered(values)
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(given) == 1 and given[0][1].dtype == DataType.bool:
        axis, mask = given[0]
        after = x.rank - axis - mask.rank
        # Values that are the same for all that the mask picks need no count.
        extents = ([1] * (axis + 1 + after) + values.shape)[-(axis + 1 + after) :]
        if extents[axis] == 1:
            values = _core.reshape(values, extents[:axis] + [1] * mask.rank + extents[axis + 1 :])
            return select(_core.reshape(mask, mask.shape + [1] * after), x + values if accumulate else values, x)
    at = _Points(x, indices)
    shape = at.shape + at.front.shape[len(at.axes) :]
    wanted = [shape[axis] for axis in at.result_order]
    values = _core.reshape(values, values.shape[max(values.rank - len(wanted), 0) :])
    values, fold = _core.broadcast_to(values, wanted), ScalarOp.add if accumulate else ScalarOp.cast
    if len(at.axes) == 1:
        return _core.scatter(x, _core.reshape(at.points, at.shape), values, at.axes[0], fold)
    updates = _core.transpose(values, _inverse(at.result_order))
    # A few points are cheaper to repeat along the axes that are not indexed than `x` is to transpose.
    if 4 * math.prod(at.shape) <= math.prod(x.shape[axis] for axis in at.axes):
        return _core.scatter_points(x, at.in_own_order(call, x), updates, fold)
    return _core.transpose(_core.scatter_points(at.front, at.points, updates, fold), _inverse(at.order))


@decomposition("masked_select")
def _masked_select(x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Indexing takes a mask that is constant."""
    x, mask = torch.broadcast_tensors(x, mask)
    return x.flatten()[mask.flatten()]


@rule("roll")
def _roll(call: Call, x: Value, shifts: Sequence[int], dims: Sequence[int] = ()) -> Value:
    x = x if dims and x.rank else flat(x)
    for shift, dim in zip(shifts, dims or [0], strict=True):
        cut = -shift % x.shape[dim]
        x = _core.concat([part(x, dim, cut, x.shape[dim]), part(x, dim, 0, cut)], dim) if cut else x
    return x


def _ranks(mask: Value) -> Value:
    """For each true element of a flat mask, how many come before it. For a false one, 0."""
    return select(mask, _core.cumulative_sum(ordered(mask), 0) - 1, 0)


@rule("masked_scatter")
def _masked_scatter(call: Call, x: Value, mask: Value, source: Value) -> Value:
    if source.elements == 0:
        return x
    mask = flat(_core.broadcast_to(mask, call.shape))
    return select(mask, _core.gather(flat(source), _ranks(mask), 0, False), flat(_core.broadcast_to(x, call.shape)))


def _compacted(call: Call, x: Value, mask: Value, count: int, filler: float) -> Value:
    """The first `count` rows of `x` that a flat mask picks, and then rows of `filler`."""
    # The others go to one more row, which is dropped.
    places = select(mask, _core.minimum(_ranks(mask), count), count)
    rows = _core.scatter(call.filled([count + 1, *x.shape[1:]], filler), places, x, 0, ScalarOp.cast)
    return part(rows, 0, 0, count)


@rule("masked_scatter_backward")
def _masked_scatter_backward(call: Call, gradient: Value, mask: Value, sizes: Sequence[int]) -> Value:
    return _compacted(call, flat(gradient), flat(_core.broadcast_to(mask, gradient.shape)), math.prod(sizes), 0)


@rule("nonzero_static")
def _nonzero_static(call: Call, x: Value, size: int, fill_value: int = -1) -> Value:
    columns = [flat(_core.broadcast_to(call.positions(x, axis), x.shape)) for axis in range(x.rank)]
    points = _core.concat([_core.unsqueeze(column, [1]) for column in columns], 1)
    return _compacted(call, points, flat(_core.cast(x, DataType.bool)), size, fill_value)


@rule("repeat_interleave.Tensor")
def _repeated_positions(call: Call, repeats: Value, output_size: int | None = None) -> Value:
    """Its size is known only if the caller gives it. Each position is a count of the runs that have ended."""
    size, ends = call.shape[0], _core.cumulative_sum(repeats, 0)
    ones = call.filled(ends.shape, 1)
    ended = _core.scatter(call.filled([size + 1], 0), _not_negative(ends), ones, 0, ScalarOp.add)
    return _core.cumulative_sum(part(ended, 0, 0, size), 0)
