"""Rearranging."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch

from ipusim import _core
from ipusim._core import ScalarOp, Value
from ipusim.errors import InputError
from ipusim.torch.rules.table import Call, axes_of, part, rule


@rule("view _unsafe_view reshape _reshape_alias view_copy squeeze unsqueeze squeeze_copy unsqueeze_copy")
def _reshape(call: Call, x: Value, *args: Any, **kwargs: Any) -> Value:
    if args and isinstance(args[0], torch.dtype):
        raise InputError("the bits of one type cannot be viewed as another")
    return _core.reshape(x, call.shape)


rule("expand expand_copy")(lambda call, x, *args, **kwargs: _core.broadcast_to(x, call.shape))
rule("permute permute_copy")(lambda call, x, dims: _core.transpose(x, [dim % x.rank for dim in dims]))


def _bounds(x: Value, dim: int, start: int | None, end: int | None, step: int) -> tuple[int, int, int]:
    return slice(start, end, step).indices(x.shape[dim])


@rule("slice slice_copy")
def _slice(
    call: Call, x: Value, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Value:
    return part(x, dim, *_bounds(x, dim, start, end, step))


@rule("select select_copy")
def _select(call: Call, x: Value, dim: int, index: int) -> Value:
    return part(x, dim, index % x.shape[dim], index % x.shape[dim] + 1)


@rule("slice_scatter")
def _slice_scatter(
    call: Call, x: Value, source: Value, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Value:
    return _core.replace_slice(x, call.value(source), dim, _bounds(x, dim, start, end, step)[0], step)


@rule("select_scatter")
def _select_scatter(call: Call, x: Value, source: Value, dim: int, index: int) -> Value:
    return _core.replace_slice(x, _core.unsqueeze(call.value(source), [dim % x.rank]), dim, index % x.shape[dim], 1)


@rule("split_with_sizes split_with_sizes_copy split split_copy unsafe_split unsafe_split_with_sizes")
def _split(call: Call, x: Value, sizes: object, dim: int = 0) -> list[Value]:
    ends = itertools.accumulate((piece.shape[dim] for piece in call.results), initial=0)
    return [part(x, dim, start, stop) for start, stop in itertools.pairwise(ends)]


@rule("cat")
def _cat(call: Call, parts: Sequence[Value], dim: int = 0) -> Value:
    kept = [call.value(x) for x in parts if x.elements]
    return _core.concat(kept, dim) if kept else call.filled(call.shape, 0)


@rule("flip")
def _flip(call: Call, x: Value, dims: Sequence[int]) -> Value:
    for dim in axes_of(x, dims) if dims else ():
        x = part(x, dim, -1, -x.shape[dim] - 1, -1)
    return x


@rule("repeat")
def _repeat(call: Call, x: Value, repeats: Sequence[int]) -> Value:
    x = _core.reshape(x, [1] * (len(repeats) - x.rank) + x.shape)
    for axis, count in enumerate(repeats):
        shape = x.shape
        copies = _core.broadcast_to(_core.unsqueeze(x, [axis]), [*shape[:axis], count, *shape[axis:]])
        x = _core.reshape(copies, [*shape[:axis], count * shape[axis], *shape[axis + 1 :]])
    return x


@rule("constant_pad_nd")
def _pad(call: Call, x: Value, pad: Sequence[int], value: float = 0) -> Value:
    for i in range(len(pad) // 2):
        x = _core.pad(x, -1 - i, pad[2 * i], pad[2 * i + 1], call.value(value))
    return x


def _as_strided(call: Call, x: Value, size: Sequence[int], stride: Sequence[int], offset: int | None) -> Value:
    """PyTorch's strides count in the order of its own storage."""
    layout = call.argument(0)
    order = sorted(range(x.rank), key=lambda axis: -layout.stride(axis))
    start = 0 if offset is None else offset - layout.storage_offset()
    if not layout.permute(order).is_contiguous() or start < 0:
        raise InputError("as_strided needs a tensor without gaps; call contiguous() first")
    return _core.strided(_core.transpose(x, order), size, start, stride)


@rule("as_strided as_strided_copy")
def _strided(
    call: Call, x: Value, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Value:
    return _as_strided(call, x, size, stride, storage_offset)


@rule("diagonal diagonal_copy")
def _diagonal(call: Call, x: Value, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Value:
    view = torch.empty(x.shape, device="meta").diagonal(offset, dim1, dim2)
    return _core.strided(x, view.shape, int(view.storage_offset()), view.stride())


@rule("unfold unfold_copy")
def _unfold(call: Call, x: Value, dimension: int, size: int, step: int) -> Value:
    view = torch.empty(x.shape, device="meta").unfold(dimension, size, step)
    return _core.strided(x, view.shape, 0, view.stride())


def _written_back(call: Call, x: Value, source: Value, places: Value) -> Value:
    flat = [_core.reshape(one, [one.elements]) for one in (x, places, call.value(source))]
    return _core.scatter(flat[0], flat[1], flat[2], 0, ScalarOp.cast)


@rule("diagonal_scatter")
def _diagonal_scatter(call: Call, x: Value, source: Value, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Value:
    return _written_back(call, x, source, _diagonal(call, _core.numbered(call.graph, x.shape), offset, dim1, dim2))


@rule("as_strided_scatter")
def _strided_scatter(
    call: Call, x: Value, source: Value, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Value:
    places = _as_strided(call, _core.numbered(call.graph, x.shape), size, stride, storage_offset)
    return _written_back(call, x, source, places)
