"""The modes of `interpolate`, an axis at a time.

Coordinates are worked out in the host's precision, since their rounding decides which elements an output reads. Terms
whose weight is 0 are kept where the host has them, and so an infinity gives the same NaNs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ipusim import _core
from ipusim._core import Value
from ipusim.errors import InputError
from ipusim.torch.rules.table import Call, decomposition, floats, is_float, rule
from ipusim.torch.rules.windows import Ints, Taps

Reals = NDArray[np.floating]

#: If the height and width of a result add up to no more than this, the host uses its kernel for channels-last images.
_SMALL_IMAGE = 128


@dataclass
class _Axis:
    extent: int
    count: int
    #: The scale factor that the caller gave, which `count` was rounded from.
    factor: float | None
    align_corners: bool
    real: type[np.floating]

    @property
    def step(self) -> np.floating:
        """The distance between two outputs, in inputs."""
        if self.align_corners:
            return self.real(self.extent - 1) / self.real(self.count - 1) if self.count > 1 else self.real(0)
        return self.real(1 / self.factor) if self.factor else self.real(self.extent) / self.real(self.count)

    @property
    def outputs(self) -> NDArray[np.int64]:
        """A column of their positions."""
        return np.arange(self.count)[:, None]

    def centres(self, shift: float) -> Reals:
        """Where the middle of each output lies, less `shift`, with a single rounding."""
        return ((self.outputs + 0.5) * float(self.step) - shift).astype(self.real)

    @property
    def coordinates(self) -> Reals:
        """With input i at i."""
        return self.outputs.astype(self.real) * self.step if self.align_corners else self.centres(0.5)

    def clipped(self, places: NDArray[Any]) -> NDArray[np.int64]:
        return np.asarray(np.clip(places, 0, self.extent - 1), np.int64)


def _nearest(axis: _Axis) -> Taps:
    return Taps.in_rows(axis.clipped(axis.outputs.astype(axis.real) * axis.step), np.ones(1))


def _nearest_by_sizes(axis: _Axis) -> Taps:
    """Some of the host's kernels ignore the scale factor where the size stays or doubles."""
    if axis.count in (axis.extent, 2 * axis.extent):
        return Taps.in_rows(axis.outputs * axis.extent // axis.count, np.ones(1))
    return _nearest(axis)


def _nearest_exact(axis: _Axis) -> Taps:
    return Taps.in_rows(axis.clipped(axis.centres(0)), np.ones(1))


def _linear(axis: _Axis) -> Taps:
    if axis.count == axis.extent:
        return Taps.in_rows(axis.outputs, np.array([1, 0]))
    at = np.maximum(axis.coordinates, 0)
    below = axis.clipped(at)
    share = np.clip(at - below, 0, 1)
    return Taps.in_rows(axis.clipped(below + np.arange(2)), np.hstack([1 - share, share]))


def _keys(distance: Reals, a: float) -> Reals:
    """Keys' cubic, with the parameter `a`."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    return np.where(distance < 1, near, np.where(distance < 2, a * (distance - 1) * (distance - 2) ** 2, 0))


def _cubic(axis: _Axis) -> Taps:
    at = axis.coordinates
    below, offsets = np.minimum(np.floor(at), axis.extent - 1), np.arange(-1, 3)
    return Taps.in_rows(axis.clipped(below + offsets), _keys(abs(np.clip(at - below, 0, 1) - offsets), -0.75))


def _antialiased(radius: int, weight_at: Callable[[Reals], Reals], axis: _Axis) -> Taps:
    """The filter widens when an axis shrinks, and what it has inside the image sums to 1."""
    width, centres = max(axis.step, axis.real(1)), axis.centres(0)
    first = np.maximum((centres - width * radius + 0.5).astype(np.int64), 0)
    stop = np.minimum((centres + width * radius + 0.5).astype(np.int64), axis.extent)
    inputs = first + np.arange((stop - first).max())
    weights = np.where(inputs < stop, weight_at(abs(inputs - centres + 0.5) / width), 0)
    sums = weights.sum(1, keepdims=True)
    return Taps.in_rows(inputs, weights / np.where(sums == 0, 1, sums), inputs < stop)


def _axes(call: Call, before: Ints, after: Ints, options: Sequence[Any]) -> list[tuple[int, _Axis]]:
    """From the last back. `options` has `align_corners`, if the mode takes that, and then any of the scale factors."""
    align_corners, *factors = options if options and isinstance(options[0], bool) else (False, *options)
    real = np.float64 if call.result.dtype == torch.float64 else np.float32
    given = dict(enumerate(factors, 2))
    return [(i, _Axis(before[i], after[i], given.get(i), align_corners, real)) for i in range(len(before) - 1, 1, -1)]


def _copies(taps: Taps, axis: _Axis) -> int | None:
    """How often each input is repeated, if that is all that the taps do."""
    copies = axis.count // axis.extent
    repeats = np.array_equal(taps.inputs, np.arange(axis.extent).repeat(copies)) and len(taps.inputs) == axis.count
    return copies if repeats and (taps.weights == 1).all() else None


def _forward(taps_for: Callable[[_Axis], Taps], call: Call, x: Value, size: Ints, *options: Any) -> Value:
    for index, axis in _axes(call, x.shape, call.shape, options):
        taps, shape = taps_for(axis), x.shape
        if copies := _copies(taps, axis):
            repeated = _core.broadcast_to(
                _core.unsqueeze(x, [index + 1]), [*shape[: index + 1], copies, *shape[index + 1 :]]
            )
            x = _core.reshape(repeated, [*shape[:index], axis.count, *shape[index + 1 :]])
        else:
            x = taps.apply(call, x, index, axis.count)
    return x


def _backward(taps_for: Callable[[_Axis], Taps], call: Call, g: Value, size: Ints, shape: Ints, *options: Any) -> Value:
    for index, axis in _axes(call, shape, g.shape, options):
        g = taps_for(axis).transposed().apply(call, floats(g), index, axis.extent)
    return g


def _weighted(taps_for: Callable[[_Axis], Taps], call: Call, x: Value, *args: Any) -> Value:
    if not is_float(x):
        raise InputError("the device interpolates integers only in the modes 'nearest' and 'nearest-exact'")
    return _forward(taps_for, call, floats(x), *args)


def _antialiased_forward(taps_for: Callable[[_Axis], Taps], call: Call, x: Value, *args: Any) -> Value:
    """The host leaves an axis that keeps its size alone, though its backward operation does not."""
    return _weighted(lambda axis: (_nearest_by_sizes if axis.count == axis.extent else taps_for)(axis), call, x, *args)


@rule("upsample_bicubic2d_backward")
def _cubic_backward(call: Call, g: Value, *args: Any) -> Value:
    """The host copies the gradient of an image that keeps its size, though not the image."""
    return g if g.shape == call.shape else _backward(_cubic, call, g, *args)


def _with_the_factors_that_count(op: Callable[..., Tensor], x: Tensor, size: Ints, *factors: float | None) -> Any:
    """The host's kernel for channels-last images goes by the sizes. Only a decomposition can see the strides."""
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    is_last = x.dim() in formats and x.shape[1] > 3 and x.is_contiguous(memory_format=formats[x.dim()])
    is_small = x.dim() == 4 and sum(size) <= _SMALL_IMAGE
    axes = zip(x.shape[2:], size, factors, strict=False)
    kept = tuple(None if count in (extent, 2 * extent) else factor for extent, count, factor in axes)
    return op(x, size, *kept) if (is_last or is_small) and kept != factors else NotImplemented


for _axis_count in (1, 2, 3):
    _name = f"upsample_nearest{_axis_count}d"
    decomposition(f"{_name}.default")(partial(_with_the_factors_that_count, getattr(torch.ops.aten, _name).default))
    rule(f"{_name}.default")(partial(_forward, _nearest))
    rule(f"{_name}_backward")(partial(_backward, _nearest_by_sizes))
    rule(f"_upsample_nearest_exact{_axis_count}d.default")(partial(_forward, _nearest_exact))
    rule(f"_upsample_nearest_exact{_axis_count}d_backward")(partial(_backward, _nearest_exact))

for _name in ("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"):
    rule(f"{_name}.default")(partial(_weighted, _linear))
    rule(f"{_name}_backward")(partial(_backward, _linear))
rule("upsample_bicubic2d.default")(partial(_weighted, _cubic))

_FILTERS: dict[str, Callable[[_Axis], Taps]] = {
    "bilinear": partial(_antialiased, 1, lambda distance: np.maximum(1 - distance, 0)),
    "bicubic": partial(_antialiased, 2, partial(_keys, a=-0.5)),
    "lanczos": partial(_antialiased, 3, lambda d: np.where(d < 3, np.sinc(d) * np.sinc(d / 3), 0)),
}
for _name, _taps_for in _FILTERS.items():
    rule(f"_upsample_{_name}2d_aa.default")(partial(_antialiased_forward, _taps_for))
    rule(f"_upsample_{_name}2d_aa_backward")(partial(_backward, _taps_for))
