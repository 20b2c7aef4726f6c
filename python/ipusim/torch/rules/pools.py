"""Pools of fixed, adaptive and fractional windows, and unpooling."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ipusim import _core
from ipusim._core import DataType, ScalarOp, Value, equal, not_equal, select
from ipusim.torch.rules.table import Call, Rule, floats, is_float, part, rule
from ipusim.torch.rules.windows import Ints, Taps, Windows, each, planes, transpose_of

_NOWHERE = 2**31 - 1


def _pool_rule(name: str) -> Callable[[Rule], Rule]:
    """Registers a function for two and for three axes. It takes their number first."""

    def add(function: Rule) -> Rule:
        for axes in (2, 3):
            rule(name.format(axes))(partial(function, axes))
        return function

    return add


def _widened(x: Value) -> Value:
    """A pool takes floats as they are."""
    return x if is_float(x) else _core.cast(x, _core.format_of(x.dtype).computed_as)


def _place_of(most: Value, windows: Value, places: Value, axes: Ints) -> Value:
    """The last NaN of each window, or else the first of its greatest elements, as on the host."""
    keys = select(not_equal(windows, windows), -1 - places, select(equal(windows, most), places, _NOWHERE))
    key = _core.reduce(keys, ScalarOp.min, axes)
    return select(key < 0, -1 - key, key)


@_pool_rule("max_pool{}d_with_indices")
def _max(
    axes: int,
    call: Call,
    x: Value,
    kernel: Ints,
    stride: Ints = (),
    padding: Ints = (0,),
    dilation: Ints = (1,),
    ceil_mode: bool = False,
) -> list[Value]:
    windows = Windows(call, x.shape[-axes:], kernel, stride, padding, dilation, ceil_mode)
    x = _widened(x)
    least = -math.inf if is_float(x) else -(2**31)
    most = windows.pool().fold(x, ScalarOp.max, least, least)
    kernel_axes = range(x.rank, x.rank + axes)
    places = windows.of(_core.numbered(call.graph, windows.space), _NOWHERE)
    return [most, _place_of(_core.unsqueeze(most, kernel_axes), windows.of(x, least), places, kernel_axes)]


@_pool_rule("max_pool{}d_with_indices_backward")
def _max_backward(axes: int, call: Call, g: Value, x: Value, *args: Any) -> Value:
    *geometry, places = args
    pool = Windows(call, x.shape[-axes:], *geometry).pool()
    return transpose_of(call, lambda x: pool.pick(x, places), g)


@_pool_rule("avg_pool{}d")
def _average(
    axes: int,
    call: Call,
    x: Value,
    kernel: Ints,
    stride: Ints = (),
    padding: Ints = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Value:
    pool, x = Windows(call, x.shape[-axes:], kernel, stride, padding, [1], ceil_mode).pool(), _widened(x)
    if divisor_override:
        return pool.fold(x, ScalarOp.add, 0, 0) / divisor_override
    return pool.average(x, bool(count_include_pad))


@_pool_rule("avg_pool{}d_backward")
def _average_backward(axes: int, call: Call, g: Value, x: Value, *geometry: Any) -> Value:
    return transpose_of(call, lambda x: _average(axes, call, x, *geometry), g)


def _spans(extent: int, count: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """An adaptive pool's windows along an axis, a row for each, and their lengths. A short row repeats its end."""
    bounds = np.arange(count + 1)[:, None] * extent
    starts, stops = bounds[:-1] // count, -(-bounds[1:] // count)
    return np.minimum(starts + np.arange((stops - starts).max()), stops - 1), stops - starts


def _even_kernel(space: Ints, sizes: Ints) -> list[int] | None:
    """The kernel of the ordinary pool that does an adaptive one's work, if there is one."""
    pairs = list(zip(space, sizes, strict=True))
    return None if any(extent % count for extent, count in pairs) else [extent // count for extent, count in pairs]


def _averaging(extent: int, count: int) -> Taps:
    inputs, lengths = _spans(extent, count)
    return Taps.in_rows(inputs, 1 / lengths, np.arange(inputs.shape[1]) < lengths)


@_pool_rule("_adaptive_avg_pool{}d")
def _adaptive_average(axes: int, call: Call, x: Value, sizes: Ints) -> Value:
    if kernel := _even_kernel(x.shape[-axes:], call.shape[-axes:]):
        return _average(axes, call, x, kernel)
    for axis in range(-axes, 0):
        x = _averaging(x.shape[axis], call.shape[axis]).apply(call, floats(x), axis, call.shape[axis])
    return x


@_pool_rule("_adaptive_avg_pool{}d_backward")
def _adaptive_average_backward(axes: int, call: Call, g: Value, x: Value) -> Value:
    if g.elements == 0:
        return call.value(0)
    if kernel := _even_kernel(x.shape[-axes:], g.shape[-axes:]):
        return _average_backward(axes, call, g, x, kernel)
    for axis in range(-axes, 0):
        g = _averaging(x.shape[axis], g.shape[axis]).transposed().apply(call, floats(g), axis, x.shape[axis])
    return g


def _places_of_windows(space: Ints, along: Sequence[Value]) -> Value:
    """Joins the [..., positions, kernel] of each axis into row-major places of the space, in the same form."""
    places = along[0]
    for extent, more in zip(space[1:], along[1:], strict=True):
        pairs = _core.unsqueeze(places, [-3, -1]) * extent + _core.unsqueeze(more, [-4, -2])
        *leading, outer, inner, outer_kernel, inner_kernel = pairs.shape
        places = _core.reshape(pairs, [*leading, outer * inner, outer_kernel * inner_kernel])
    return places


def _greatest(windows: Value, places: Value) -> list[Value]:
    most = _core.reduce(windows, ScalarOp.max, [-1])
    return [most, _place_of(most, windows, places, [-1])]


@_pool_rule("adaptive_max_pool{}d")
def _adaptive_max(axes: int, call: Call, x: Value, sizes: Ints) -> list[Value]:
    space = x.shape[-axes:]
    if kernel := _even_kernel(space, call.shape[-axes:]):
        return _max(axes, call, x, kernel)
    along = [call.constant(_spans(x.shape[axis], call.shape[axis])[0]) for axis in range(-axes, 0)]
    places = _places_of_windows(space, along)
    return _greatest(_core.gather(planes(x, axes), places, -1, False), places)


@_pool_rule("fractional_max_pool{}d")
def _fractional_max(axes: int, call: Call, x: Value, kernel: Ints, sizes: Ints, samples: Value) -> list[Value]:
    """Each plane has a random number for each axis, which shifts the starts of its windows."""
    space, rows = x.shape[-axes:], math.prod(x.shape[:-axes])
    samples = _core.reshape(part(samples, 0, 0, math.prod(x.shape[: -axes - 1])), [rows, axes, 1])
    along = []
    for axis, (extent, size, count) in enumerate(zip(space, each(kernel, axes), call.shape[-axes:], strict=True)):
        # With two axes, the width's number comes first.
        column = 1 - axis if axes == 2 else axis
        sample, index = part(samples, 1, column, column + 1), call.constant(np.arange(count)[:, None])
        step = call.value((extent - size) / max(count - 1, 1))
        start, shift = (_core.cast(at * step, DataType.int32) for at in (call.value(index) + sample, sample))
        along.append(select(equal(index, count - 1), extent - size, start - shift) + call.constant(np.arange(size)))
    places = _places_of_windows(space, along)
    windows = _core.gather_elements(_core.reshape(x, [rows, math.prod(space)]), planes(places, 2), -1)
    return _greatest(_core.reshape(windows, places.shape), places)


def _scattered(axes: int, call: Call, values: Value, places: Value, op: ScalarOp) -> Value:
    zeros = planes(call.filled(call.shape, 0), axes)
    # The graph's scatter would count a negative place from the end, where the host refuses it.
    places = select(places < 0, _NOWHERE, places)
    return _core.scatter_elements(zeros, planes(places, axes), planes(values, axes), -1, op)


@_pool_rule("max_unpool{}d")
def _unpool(axes: int, call: Call, x: Value, places: Value, *geometry: Ints) -> Value:
    return _scattered(axes, call, x, places, ScalarOp.cast)


@_pool_rule("fractional_max_pool{}d_backward")
def _fractional_max_backward(
    axes: int, call: Call, g: Value, x: Value, kernel: Ints, sizes: Ints, places: Value
) -> Value:
    return _scattered(axes, call, g, places, ScalarOp.add)


@_pool_rule("adaptive_max_pool{}d_backward")
def _adaptive_max_backward(axes: int, call: Call, g: Value, x: Value, places: Value) -> Value:
    if g.elements and (kernel := _even_kernel(x.shape[-axes:], g.shape[-axes:])):
        return _max_backward(axes, call, g, x, kernel, kernel, [0], [1], False, places)
    return _scattered(axes, call, g, places, ScalarOp.add)
