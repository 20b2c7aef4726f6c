"""Reading and writing the strided parts of a storage, in terms of the graph's views."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ipusim import _core
from ipusim._core import ScalarOp, TensorType, Value
from ipusim.torch.trace.geometry import Geometry, row_major_strides


def _inverse(order: Sequence[int]) -> list[int]:
    return [list(order).index(axis) for axis in range(len(order))]


def read(whole: Value, layout: Geometry, geometry: Geometry) -> Value:
    """`whole` fills its storage as `layout` says."""
    return _core.strided(_core.transpose(whole, layout.order), geometry.shape, geometry.offset, geometry.strides)


def _as_box(shape: Sequence[int], geometry: Geometry) -> list[range] | None:
    """The slices of a row-major shape that show what the geometry does. Its strides must be positive, and descend."""
    strides = row_major_strides(shape)
    box = [range(start, start + 1) for start in map(int, np.unravel_index(geometry.offset, shape))]
    axis = -1
    for extent, stride in zip(geometry.shape, geometry.strides, strict=True):
        axis = next((later for later in range(axis + 1, len(shape)) if stride % strides[later] == 0), len(shape))
        if axis == len(shape):
            return None
        start, step = box[axis].start, stride // strides[axis]
        box[axis] = range(start, start + (extent - 1) * step + 1, step)
        if box[axis].stop > shape[axis]:
            return None
    return box


def _shapes_to_try(own: Sequence[int], elements: int, geometry: Geometry) -> Iterator[list[int]]:
    yield [extent for extent in own if extent != 1] or [1]
    steps = [elements, *geometry.strides, 1]
    if all(longer % shorter == 0 for longer, shorter in itertools.pairwise(steps)):
        yield [longer // shorter for longer, shorter in itertools.pairwise(steps) if longer != shorter] or [1]
    yield [elements]


def _replace_box(x: Value, part: Value, box: Sequence[range], axis: int = 0) -> Value:
    if axis == len(box):
        return part
    along = box[axis]
    if len(along) == x.shape[axis]:
        return _replace_box(x, part, box, axis + 1)
    inner = _replace_box(_core.slice_of(x, axis, along.start, along.stop, along.step), part, box, axis + 1)
    return _core.replace_slice(x, inner, axis, along.start, along.step)


def _replace_in_order(graph: _core.Graph, ordered: Value, part: Value, geometry: Geometry) -> Value:
    for shape in _shapes_to_try(ordered.shape, ordered.elements, geometry):
        if box := _as_box(shape, geometry):
            return _replace_box(_core.reshape(ordered, shape), _core.reshape(part, list(map(len, box))), box)
    places = _core.strided(_core.numbered(graph, ordered.shape), geometry.shape, geometry.offset, geometry.strides)
    flat = [_core.reshape(one, [one.elements]) for one in (ordered, places, part)]
    return _core.scatter(flat[0], flat[1], flat[2], 0, ScalarOp.cast)


def replace(graph: _core.Graph, whole: Value, layout: Geometry, part: Value, geometry: Geometry) -> Value:
    """`whole`, with `part` in the place of the elements that `geometry` shows of its storage."""
    for axis, stride in enumerate(geometry.strides):
        part = part if stride else _core.slice_of(part, axis, 0, 1, 1)
    part, geometry = _core.transpose(part, geometry.order), geometry.permuted(geometry.order)
    moving = sum(stride > 0 for stride in geometry.strides)
    geometry = Geometry(geometry.shape[:moving], geometry.strides[:moving], geometry.offset)
    ordered = _core.transpose(whole, layout.order)
    replaced = _core.reshape(_replace_in_order(graph, ordered, part, geometry), ordered.shape)
    return _core.transpose(replaced, _inverse(layout.order))


def overlay(graph: _core.Graph, below: Value, place: Geometry, above: Value, its_place: Geometry) -> Value:
    """What `below` shows after `above` has been written to the storage that they share."""
    flat = Geometry.contiguous([max(place.end, its_place.end)])
    whole = graph.filled(TensorType(below.dtype, flat.shape), 0)
    for part, geometry in ((below, place), (above, its_place)):
        whole = replace(graph, whole, flat, part, geometry)
    return read(whole, flat, place)
