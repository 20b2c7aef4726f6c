"""Convolutions, and the unfolding of images into their windows and back."""

from collections.abc import Sequence

from ipusim import _core
from ipusim._core import Value, WindowGeometry
from ipusim.torch.rules.table import Call, floats, gradient_through, per_channel, rule, total
from ipusim.torch.rules.windows import Ints, Windows, each, transpose_of


class _Map:
    """A convolution from a larger image to a smaller one. A transposed layer applies its transpose."""

    def __init__(
        self, larger: Ints, smaller: Ints, weight: Value, stride: Ints, padding: Ints, dilation: Ints, groups: int
    ) -> None:
        self.weight, self.groups = weight, groups
        self.strides, before, dilations = (each(one, weight.rank - 2) for one in (stride, padding, dilation))
        # The last window ends the padded image, so the padding there may be negative.
        after = [
            (smaller[axis] - 1) * self.strides[axis]
            + (weight.shape[axis] - 1) * dilations[axis]
            + 1
            - larger[axis]
            - before[axis]
            for axis in range(2 - weight.rank, 0)
        ]
        self.geometry = WindowGeometry(self.strides, dilations, before, after)

    def apply(self, larger: Value, weight: Value | None = None) -> Value:
        return _core.convolution_sums(larger, weight or self.weight, self.geometry, self.groups)

    def apply_transposed(self, smaller: Value) -> Value:
        return _core.transposed_convolution_sums(smaller, self.weight, self.geometry, self.groups)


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
    if transposed:
        y = _Map(call.shape, x.shape, weight, stride, padding, dilation, groups).apply_transposed(x)
    else:
        y = _Map(x.shape, call.shape, weight, stride, padding, dilation, groups).apply(x)
    return y if bias is None else y + per_channel(floats(bias), x.rank)


@rule("convolution_backward")
def _convolution_backward(
    call: Call,
    g: Value,
    x: Value,
    weight: Value,
    bias_shape: object,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
    wanted: Sequence[bool],
) -> list[Value | None]:
    for_bias = total(g, [0, *range(2, g.rank)])
    if x.elements == 0 or g.elements == 0:
        found = [call.value(0), call.value(0), for_bias]
    else:
        larger, smaller = (g, x) if transposed else (x, g)
        layer = _Map(larger.shape, smaller.shape, weight, stride, padding, dilation, groups)
        if transposed:
            for_x = layer.apply(g)
        elif max(layer.strides) > 1:
            for_x = layer.apply_transposed(g)
        else:
            # This takes fewer cycles. It pads the gradient with zeros, as the forward pass does the image.
            for_x = gradient_through(layer.apply, x, g)
        found = [for_x, gradient_through(lambda w: layer.apply(larger, w), weight, smaller), for_bias]
    return [one if is_wanted else None for one, is_wanted in zip(found, wanted, strict=True)]


@rule("im2col")
def _unfold(call: Call, x: Value, kernel: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Value:
    windows = Windows(call, x.shape[-2:], kernel, stride, padding, dilation).of(x, 0)
    return _core.move_axis(_core.move_axis(windows, -1, -4), -1, -4)


@rule("col2im")
def _fold(call: Call, columns: Value, size: Sequence[int], *geometry: Ints) -> Value:
    return transpose_of(call, lambda x: _unfold(call, x, *geometry), floats(columns))
