"""Convolutions, and the unfolding of images into their windows and back."""

from collections.abc import Sequence
from typing import Any

from ipusim import _core
from ipusim._core import Value, WindowGeometry
from ipusim.torch.rules.table import Call, floats, gradient_through, per_channel, rule, total
from ipusim.torch.rules.windows import Ints, Windows, each, transpose_of


@rule("convolution _convolution")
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
    *host_options: bool,
) -> Value:
    """The bias is added before the sums are rounded to half precision."""
    strides, before, dilations, extra = (each(one, x.rank - 2) for one in (stride, padding, dilation, output_padding))
    after = [pad - more for pad, more in zip(before, extra, strict=True)] if transposed else before
    convolve = _core.transposed_convolution if transposed else _core.convolution
    y = convolve(x, weight, WindowGeometry(strides, dilations, before, after), groups)
    return y if bias is None else y + per_channel(floats(bias), x.rank)


@rule("convolution_backward")
def _convolution_backward(
    call: Call, g: Value, x: Value, weight: Value, bias_shape: object, *args: Any
) -> list[Value | None]:
    *geometry, wanted = args
    return [
        gradient_through(lambda x: _convolution(call, x, weight, None, *geometry), x, g) if wanted[0] else None,
        gradient_through(lambda w: _convolution(call, x, w, None, *geometry), weight, g) if wanted[1] else None,
        total(g, [0, *range(2, g.rank)]) if wanted[2] else None,
    ]


@rule("im2col")
def _unfold(call: Call, x: Value, kernel: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Value:
    windows = Windows(call, x.shape[-2:], kernel, stride, padding, dilation).of(x, 0)
    return _core.move_axis(_core.move_axis(windows, -1, -4), -1, -5)


@rule("col2im")
def _fold(call: Call, columns: Value, size: Sequence[int], *geometry: Ints) -> Value:
    return transpose_of(call, lambda x: _unfold(call, x, *geometry), floats(columns))
