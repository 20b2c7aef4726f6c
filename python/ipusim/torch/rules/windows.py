"""Linear maps along the last axes of a tensor, which convolutions, pools, padding and interpolation share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ipusim import _core
from ipusim._core import Value, select
from ipusim.torch.rules.table import Call, gradient_through, total

Ints = Sequence[int]


def each(values: Ints | int, count: int) -> list[int]:
    """PyTorch lets one number stand for all of `count` axes."""
    listed = [values] if isinstance(values, int) else list(values)
    return listed * (count // len(listed))


def planes(x: Value, axes: int) -> Value:
    """With the last axes joined into one."""
    return _core.reshape(x, [*x.shape[:-axes], math.prod(x.shape[-axes:])])


def transpose_of(call: Call, function: Callable[[Value], Value], y: Value) -> Value:
    """Applies to `y` the transpose of a linear function, whose argument has the shape of the call's result."""
    return gradient_through(function, call.filled(call.shape, 0, y.dtype), y)


class Windows:
    """Windows that slide over the last axes, whose extents are `space`. No stride stands for the kernel's size."""

    def __init__(
        self, call: Call, space: Ints, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil: bool = False
    ) -> None:
        self.call, self.space, self.ceil = call, list(space), ceil
        self.kernel, self.strides, self.pads, self.dilations = (
            each(one, len(space)) for one in (kernel, stride or kernel, padding, dilation)
        )

    def pool(self) -> _core.Pool:
        geometry = _core.WindowGeometry(self.strides, self.dilations, self.pads, self.pads)
        return _core.Pool(self.space, self.kernel, geometry, self.ceil)

    def of(self, x: Value, fill: float) -> Value:
        """[..., space...] becomes [..., positions..., kernel...]."""
        for axis in range(-len(self.space), 0):
            pad, stride = self.pads[axis], self.strides[axis]
            room = self.space[axis] + 2 * pad - (self.kernel[axis] - 1) * self.dilations[axis] - 1
            # With `ceil`, a last window may reach beyond the padding, if it starts before the end of the tensor.
            beyond = -room % stride
            beyond = beyond if self.ceil and room + beyond < self.space[axis] + pad else 0
            x = _core.pad(x, axis, pad, pad + beyond, self.call.value(fill, x.dtype))
        return _core.windows(x, self.kernel, self.strides, self.dilations)


@dataclass
class Taps:
    """A sparse matrix that maps one axis, with an entry for each term of each output's sum.

    A product with the dense matrix would multiply every infinity by 0, and so spread NaNs over the whole axis.
    """

    outputs: NDArray[np.integer]
    inputs: NDArray[np.integer]
    weights: NDArray[np.number]

    @classmethod
    def in_rows(
        cls, inputs: NDArray[np.integer], weights: NDArray[np.number], used: NDArray[np.bool_] | bool = True
    ) -> "Taps":
        """From tables that have a row for each output."""
        outputs = np.arange(len(inputs))[:, None]
        outputs, inputs, weights, mask = np.broadcast_arrays(outputs, inputs, weights, used)
        return cls(outputs[mask], inputs[mask], weights[mask])

    def transposed(self) -> "Taps":
        return Taps(self.inputs, self.outputs, self.weights)

    def apply(self, call: Call, x: Value, axis: int, count: int) -> Value:
        """Gives the axis `count` elements."""
        axis %= x.rank
        order = np.argsort(self.outputs, kind="stable")
        outputs = self.outputs[order]
        terms = np.arange(len(outputs)) - np.searchsorted(outputs, outputs)
        # Tables with a row for each term. An output that has fewer terms reads a near element, and discards it.
        shape = (int(terms.max()) + 1, count)
        inputs = np.broadcast_to(np.arange(count) * x.shape[axis] // count, shape).copy()
        weights, used = np.zeros(shape), np.zeros(shape, bool)
        inputs[terms, outputs], weights[terms, outputs], used[terms, outputs] = (
            self.inputs[order],
            self.weights[order],
            True,
        )

        def lined_up(table: NDArray[np.generic]) -> Value:
            return call.constant(table.reshape(*shape, *[1] * (x.rank - axis - 1)))

        found = _core.gather(x, call.constant(inputs), axis, False)
        found = found if used.all() else select(lined_up(used), found, 0)
        found = found if (self.weights == 1).all() else found * call.value(lined_up(weights), x.dtype)
        return _core.squeeze(total(found, [axis]) if shape[0] > 1 else found, [axis])
