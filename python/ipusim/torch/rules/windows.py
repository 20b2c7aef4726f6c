"""Convolutions and pools."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ipusim import _core
from ipusim._core import DataType, ScalarOp, Value, WindowGeometry
from ipusim.torch.rules.table import RULES, Call, floats, gradient_through, per_channel, rule, total

Ints = Sequence[int]


def _each(values: Ints | int, count: int) -> list[int]:
    listed = [values] if isinstance(values, int) else list(values)
    return listed * (count // len(listed))


@rule("convolution")
def _convolution(
    call: Call,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
) -> Value:
    strides, before, dilations, extra = (_each(one, x.rank - 2) for one in (stride, padding, dilation, output_padding))
    after = [pad - more for pad, more in zip(before, extra, strict=True)] if transposed else before
    convolve = _core.transposed_convolution if transposed else _core.convolution
    y = convolve(x, weight, WindowGeometry(strides, dilations, before, after), groups)
    return y if bias is None else y + per_channel(bias, x.rank)


@rule("convolution_backward")
def _convolution_backward(
    call: Call, g: Value, x: Value, weight: Value, sizes: object, *args: Any
) -> list[Value | None]:
    *geometry, wanted = args
    return [
        gradient_through(lambda x: _convolution(call, x, weight, None, *geometry), x, g) if wanted[0] else None,
        gradient_through(lambda w: _convolution(call, x, w, None, *geometry), weight, g) if wanted[1] else None,
        total(g, [0, *range(2, g.rank)]) if wanted[2] else None,
    ]


def _pool(x: Value, axes: int, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil: bool) -> _core.Pool:
    pads = _each(padding, axes)
    geometry = WindowGeometry(_each(stride or kernel, axes), _each(dilation, axes), pads, pads)
    return _core.Pool(x.shape[-axes:], _each(kernel, axes), geometry, ceil)


def _spans(extent: int, count: int) -> list[range]:
    """Of an adaptive pool."""
    return [range(i * extent // count, -(-(i + 1) * extent // count)) for i in range(count)]


def _adaptive_average(call: Call, x: Value, sizes: Ints) -> Value:
    x = floats(x)
    if math.prod(sizes) == 1:
        return _core.mean(x, range(-len(sizes), 0))
    for axis, count in enumerate(sizes, x.rank - len(sizes)):
        extent = x.shape[axis]
        shares = np.array([[(i in span) / len(span) for span in _spans(extent, count)] for i in range(extent)])
        if extent != count:
            x = _core.matmul(_core.move_axis(x, axis, -1), call.constant(shares), DataType.float32)
            x = _core.move_axis(x, -1, axis)
    return x


def _planes(x: Value, axes: int) -> Value:
    return _core.reshape(x, [*x.shape[:-axes], math.prod(x.shape[-axes:])])


def _adaptive_max(call: Call, x: Value, sizes: Ints) -> list[Value]:
    axes = len(sizes)
    places = np.zeros((1, 1), np.int32)
    for extent, count in zip(x.shape[-axes:], sizes, strict=True):
        spans = _spans(extent, count)
        # A short window repeats its last element.
        along = np.array([[span[min(i, len(span) - 1)] for i in range(max(map(len, spans)))] for span in spans])
        places = (places[:, None, :, None] * extent + along[None, :, None, :]).reshape(len(places) * count, -1)
    windows = _core.gather(_planes(x, axes), call.constant(places), -1, True)
    first = _core.arg_extreme(windows, ScalarOp.max, -1, False)
    chosen = _core.equal(call.positions(windows, -1), first)
    return [total(_core.select(chosen, one, 0), [-1]) for one in (windows, call.constant(places))]


def _unpooled(call: Call, x: Value, places: Value, axes: int, op: ScalarOp) -> Value:
    zeros = _planes(call.filled(call.shape, 0), axes)
    return _core.scatter_elements(zeros, _planes(places, axes), _planes(x, axes), -1, op)


def _backward_of(forward: Callable[..., Value]) -> Callable[..., Value]:
    return lambda call, g, x, *args: gradient_through(lambda x: forward(call, x, *args), x, g)


def _add_pools(axes: int) -> None:
    def greatest(
        call: Call,
        x: Value,
        kernel: Ints,
        stride: Ints = (),
        padding: Ints = (0,),
        dilation: Ints = (1,),
        ceil: bool = False,
    ) -> list[Value]:
        pool = _pool(x, axes, kernel, stride, padding, dilation, ceil)
        most = pool.fold(floats(x), ScalarOp.max, -math.inf, -math.inf)
        places = pool.locate(floats(x), most)
        return [pool.pick(x, places) if call.differentiable else most, places]

    def average(
        call: Call,
        x: Value,
        kernel: Ints,
        stride: Ints = (),
        padding: Ints = (0,),
        ceil: bool = False,
        count_include_pad: bool = True,
        divisor: int | None = None,
    ) -> Value:
        pool = _pool(x, axes, kernel, stride, padding, [1], ceil)
        counts = pool.fold(call.filled(x.shape[-axes:], 1, DataType.float32), ScalarOp.add, count_include_pad, 0)
        return pool.fold(floats(x), ScalarOp.add, 0, 0) / (divisor or counts)

    def back_to_greatest(call: Call, g: Value, *args: Any) -> Value:
        return _unpooled(call, g, args[-1], axes, ScalarOp.add)

    RULES.update(
        {
            f"max_pool{axes}d_with_indices": greatest,
            f"max_pool{axes}d_with_indices_backward": back_to_greatest,
            f"adaptive_max_pool{axes}d": _adaptive_max,
            f"adaptive_max_pool{axes}d_backward": back_to_greatest,
            f"max_unpool{axes}d": lambda call, x, places, *args: _unpooled(call, x, places, axes, ScalarOp.cast),
            f"avg_pool{axes}d": average,
            f"avg_pool{axes}d_backward": _backward_of(average),
            f"_adaptive_avg_pool{axes}d": _adaptive_average,
            f"_adaptive_avg_pool{axes}d_backward": lambda call, g, x: _backward_of(_adaptive_average)(
                call, g, x, g.shape[-axes:]
            ),
        }
    )


_add_pools(2)
_add_pools(3)
