"""Looking up rows of a table, singly or in bags. Gradients of a table are always dense."""

import enum
import math

import torch
from torch import Tensor

from ipusim import _core
from ipusim._core import DataType, ScalarOp, Value, equal, not_equal, select
from ipusim.torch.rules.table import Call, decomposition, floats, part, rule, total

_Mode = enum.IntEnum("_Mode", ["sum", "mean", "max"], start=0)


def _rows(table: Value, indices: Value) -> Value:
    return _core.gather(table, _core.cast(indices, DataType.int32), 0, False)


def _column(x: Value) -> Value:
    return _core.reshape(_core.cast(x, DataType.int32), [x.elements, 1])


def _folded(
    call: Call, count: int, indices: Value, rows: Value, op: ScalarOp = ScalarOp.add, start: float = 0
) -> Value:
    """A matrix of `count` rows, with each of `rows` folded into the one that its index names."""
    matrix = call.filled([count, rows.shape[1]], start, rows.dtype)
    return _core.scatter(matrix, _core.reshape(indices, [indices.elements]), rows, 0, op)


def _counts(call: Call, count: int, indices: Value) -> Value:
    """A column that says how often each number below `count` is among the indices."""
    return _folded(call, count, indices, call.filled([indices.elements, 1], 1, DataType.int32))


def _looked_up(table: Value, column: Value) -> Value:
    return _rows(table, _core.squeeze(column, [1]))


rule("embedding")(lambda call, table, indices, *options: _rows(table, indices))


@rule("embedding_dense_backward")
def _embedding_backward(
    call: Call, g: Value, indices: Value, count: int, padding_idx: int, by_frequency: bool
) -> Value:
    indices = _column(indices)
    rows = floats(_core.reshape(g, [indices.elements, call.shape[1]]))
    if by_frequency:
        rows = rows / floats(_looked_up(_counts(call, count, indices), indices))
    return _folded(call, count, indices, rows if padding_idx < 0 else select(equal(indices, padding_idx), 0, rows))


@decomposition("embedding_renorm")
def _renormalized(table: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> Tensor:
    indices = indices.flatten().long()
    rows = table[indices].float()
    norms = torch.linalg.vector_norm(rows, norm_type, 1, keepdim=True)
    return table.index_put(
        (indices,), torch.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows).to(table.dtype)
    )


class _Bags:
    """Which bag each index is in. Padding, and whatever follows the last bag, is in an extra one that is discarded."""

    def __init__(self, call: Call, count: int, indices: Value, offsets: Value, padding_idx: int) -> None:
        self.call, self.count, self.indices = call, count, _column(indices)
        starts = _counts(call, indices.elements + 1, _column(part(offsets, 0, 1, offsets.elements)))
        bags = part(_core.cumulative_sum(starts, 0), 0, 0, indices.elements)
        self.bags = select(equal(self.indices, padding_idx), count, bags)
        self.sizes = part(_counts(call, count + 1, self.bags), 0, 0, count)

    def fold(self, rows: Value, op: ScalarOp = ScalarOp.add, start: float = 0) -> Value:
        """From a row for each index to a row for each bag."""
        return part(_folded(self.call, self.count + 1, self.bags, rows, op, start), 0, 0, self.count)

    def spread(self, rows: Value) -> Value:
        """From a row for each bag to a row for each index."""
        return _looked_up(_core.pad(rows, 0, 0, 1, self.call.value(0, rows.dtype)), self.bags)

    def greatest(self, rows: Value) -> tuple[Value, Value]:
        """The values, and the index that each comes from. As on the host, a NaN counts only at the start of its bag."""
        nowhere, order = rows.shape[0], self.call.positions(rows, 0)
        is_nan, is_first = not_equal(rows, rows), equal(order, self.spread(self.fold(order, ScalarOp.min, nowhere)))
        keys = select(is_nan, select(is_first, math.inf, self.call.value(-math.inf, rows.dtype)), rows)
        is_best = equal(keys, self.spread(self.fold(keys, ScalarOp.max, -math.inf)))
        best = self.fold(select(is_best, order, nowhere), ScalarOp.min, nowhere)
        values, indices = (_core.pad(x, 0, 0, 1, self.call.value(0, x.dtype)) for x in (rows, self.indices))
        return _core.gather_elements(values, best, 0), _core.squeeze(_rows(indices, best), [-1])


@rule("_embedding_bag _embedding_bag_forward_only")
def _embedding_bag(
    call: Call,
    table: Value,
    indices: Value,
    offsets: Value,
    by_frequency: bool = False,
    mode: int = _Mode.sum,
    sparse: bool = False,
    per_sample_weights: Value | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> list[Value | None]:
    """The backward rules work the bags and their sizes out again, since the host does not always keep them."""
    bags = _Bags(call, call.shape[0], indices, offsets, padding_idx)
    rows = floats(_looked_up(table, bags.indices))
    if per_sample_weights is not None:
        rows = rows * _core.reshape(floats(per_sample_weights), bags.indices.shape)
    unused = call.value(0, DataType.int32)
    if mode == _Mode.max:
        values, sources = bags.greatest(rows)
        return [values, unused, unused, sources]
    sums = bags.fold(rows)
    return [sums / floats(_core.maximum(bags.sizes, 1)) if mode == _Mode.mean else sums, unused, unused, unused]


@rule("_embedding_bag_backward")
def _embedding_bag_backward(
    call: Call,
    g: Value,
    indices: Value,
    offsets: Value,
    offset2bag: Value,
    bag_size: Value,
    sources: Value,
    count: int,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    per_sample_weights: Value | None,
    padding_idx: int = -1,
) -> Value:
    bags, g = _Bags(call, g.shape[0], indices, offsets, padding_idx), floats(g)
    if mode == _Mode.max:
        zeros = call.filled(call.shape, 0, g.dtype)
        return _core.scatter_elements(zeros, sources, select(bags.sizes > 0, g, 0), 0, ScalarOp.add)
    rows = bags.spread(g / floats(_core.maximum(bags.sizes, 1)) if mode == _Mode.mean else g)
    if per_sample_weights is not None:
        rows = rows * _core.reshape(floats(per_sample_weights), bags.indices.shape)
    return _embedding_backward(call, rows, indices, count, padding_idx, by_frequency)


@rule("_embedding_bag_per_sample_weights_backward")
def _per_sample_weights_backward(
    call: Call,
    g: Value,
    table: Value,
    indices: Value,
    offsets: Value,
    offset2bag: Value,
    mode: int,
    padding_idx: int = -1,
) -> Value:
    bags = _Bags(call, g.shape[0], indices, offsets, padding_idx)
    return select(
        bags.bags < bags.count, total(bags.spread(floats(g)) * floats(_looked_up(table, bags.indices)), [1]), 0
    )
