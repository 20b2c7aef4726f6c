"""`grid_sample`: reading images and volumes at points that are known only at run time."""

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ipusim import _core
from ipusim._core import DataType, ScalarOp, Value, absolute, apply, select
from ipusim.torch.rules.table import Call, floats, part, rule, total

#: The parameter of Keys' cubic.
_CUBIC = -0.75

_Mode = enum.IntEnum("_Mode", ["linear", "nearest", "cubic"], start=0)
_Padding = enum.IntEnum("_Padding", ["zeros", "border", "reflection"], start=0)


@dataclass
class _Neighbours:
    """The elements that points read along one axis, as [neighbours, images, points]."""

    places: Value
    inside: Value
    weights: Value
    #: Of the weights, with respect to the grid's coordinate.
    slopes: Value


def _brought_inside(at: Value, slope: Value, extent: int, padding: int, align_corners: bool) -> tuple[Value, Value]:
    """A coordinate and its slope, as the padding mode makes them."""
    if padding == _Padding.zeros:
        return at, slope
    low, span = (0.0, extent - 1) if align_corners else (-0.5, extent)
    if padding == _Padding.reflection and span > 0:
        distance = absolute(at - low)
        phase = distance - apply(ScalarOp.floor, distance / (2 * span)) * (2 * span)
        slope = select(_core.equal(at < low, phase > span), slope, -slope)
        at = _core.minimum(phase, 2 * span - phase) + low
    return select(at > 0, _core.minimum(at, extent - 1), 0), select((at > 0) & (at < extent - 1), slope, 0)


def _neighbours(call: Call, grid: Value, extent: int, mode: int, padding: int, align_corners: bool) -> _Neighbours:
    scale = (extent - 1 if align_corners else extent) / 2
    at, slope = (grid + 1) * scale - (0 if align_corners else 0.5), call.value(scale, DataType.float32)
    if mode != _Mode.cubic:
        at, slope = _brought_inside(at, slope, extent, padding, align_corners)
    if mode == _Mode.nearest:
        places, weights, slopes = apply(ScalarOp.round, at), call.filled(at.shape, 1, at.dtype), call.value(0, at.dtype)
    else:
        offsets = call.constant(np.array([0, 1] if mode == _Mode.linear else [-1, 0, 1, 2], np.float32)[:, None, None])
        below = apply(ScalarOp.floor, at)
        places, distance = below + offsets, absolute(at - below - offsets)
        weights, slopes = 1 - distance, select(offsets > 0, slope, -slope)
    if mode == _Mode.cubic:
        # This mode pads each neighbour, and the others the point itself.
        places = _brought_inside(places, slope, extent, padding, align_corners)[0]
        is_near, a, d = (offsets >= 0) & (offsets <= 1), _CUBIC, distance
        weights = select(is_near, ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * (d - 2) * (d - 2))
        slopes = slopes * select(is_near, (2 * (a + 3) - 3 * (a + 2) * d) * d, a * (2 - d) * (3 * d - 4))
    inside = (places >= 0) & (places <= extent - 1)
    return _Neighbours(_core.cast(select(inside, places, 0), DataType.int32), inside, weights, slopes)


class _Sampling:
    """Its tensors are [neighbours along each axis..., images, points, channels], or broadcast to that."""

    def __init__(self, call: Call, x: Value, grid: Value, mode: int, padding: int, align_corners: bool) -> None:
        images, channels, *space = x.shape
        self.table = _core.reshape(_core.move_axis(x, 1, -1), [images * math.prod(space), channels])
        self.points = [images, math.prod(grid.shape[1:-1])]
        self.neighbour_axes = range(len(space))
        # A point's first coordinate is that of the last axis.
        columns = _core.move_axis(_core.reshape(floats(grid), [*self.points, len(space)]), -1, 0)
        self.rows = call.constant(np.arange(images)[:, None, None])
        self.inside = call.value(True, DataType.bool)
        self.weights: list[Value] = []
        self.slopes: list[Value] = []
        for axis, extent in enumerate(space):
            column = part(columns, 0, len(space) - 1 - axis, len(space) - axis)
            found = _neighbours(call, column, extent, mode, padding, align_corners)
            others = [other for other in self.neighbour_axes if other != axis]
            places, inside, weights, slopes = (
                _core.unsqueeze(_core.broadcast_to(one, found.places.shape), [*others, -1])
                for one in (found.places, found.inside, found.weights, found.slopes)
            )
            self.rows, self.inside = self.rows * extent + places, self.inside & inside
            self.weights.append(weights)
            self.slopes.append(slopes)
        self.rows = _core.squeeze(self.rows, [-1])

    def values(self) -> Value:
        return select(self.inside, floats(_core.gather(self.table, self.rows, 0, False)), 0)


def _product(factors: Sequence[Value]) -> Value:
    return factors[0] if len(factors) == 1 else factors[0] * _product(factors[1:])


@rule("grid_sampler_2d grid_sampler_3d")
def _sample(call: Call, x: Value, grid: Value, mode: int, padding: int, align_corners: bool) -> Value:
    at = _Sampling(call, x, grid, mode, padding, align_corners)
    return _core.move_axis(total(at.values() * _product(at.weights), at.neighbour_axes), -1, -2)


@rule("grid_sampler_2d_backward grid_sampler_3d_backward")
def _sample_backward(
    call: Call, g: Value, x: Value, grid: Value, mode: int, padding: int, align_corners: bool, wanted: Sequence[bool]
) -> list[Value | None]:
    at = _Sampling(call, x, grid, mode, padding, align_corners)
    g = _core.move_axis(_core.reshape(floats(g), [*g.shape[:2], at.points[1]]), 1, -1)
    shares = select(at.inside, g * _product(at.weights), 0)
    for_table = _core.scatter(call.filled(at.table.shape, 0, g.dtype), at.rows, shares, 0, ScalarOp.add)
    for_x = _core.move_axis(_core.reshape(for_table, [x.shape[0], *x.shape[2:], x.shape[1]]), -1, 1)
    if mode == _Mode.nearest:
        return [for_x if wanted[0] else None, call.value(0)]
    effects = total(at.values() * g, [-1])
    columns = [
        total(effects * _product([*at.weights[:axis], at.slopes[axis], *at.weights[axis + 1 :]]), at.neighbour_axes)
        for axis in reversed(at.neighbour_axes)
    ]
    return [for_x if wanted[0] else None, _core.concat(columns, -1)]
