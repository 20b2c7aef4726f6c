"""Looking up rows of a table."""

import math

from ipusim import _core
from ipusim._core import DataType, ScalarOp, Value, equal, select
from ipusim.errors import InputError
from ipusim.torch.rules.table import Call, floats, part, rule, total


@rule("embedding")
def _embedding(
    call: Call, table: Value, indices: Value, padding_idx: int = -1, by_frequency: bool = False, sparse: bool = False
) -> Value:
    rows = _core.gather(table, indices, 0, False)
    if call.differentiable and by_frequency:
        raise InputError("scale_grad_by_freq is not supported")
    if call.differentiable and padding_idx >= 0:
        return select(_core.unsqueeze(equal(indices, padding_idx), [-1]), _core.detach(rows), rows)
    return rows


@rule("_embedding_bag _embedding_bag_forward_only")
def _embedding_bag(
    call: Call,
    table: Value,
    indices: Value,
    offsets: Value,
    by_frequency: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Value | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> list[Value | None]:
    """Modes 0, 1 and 2 are sum, mean and max."""
    rows = floats(_embedding(call, table, indices, -1, by_frequency))
    if per_sample_weights is not None:
        rows = rows * _core.unsqueeze(floats(per_sample_weights), [1])
    bags = call.shape[0]
    bounds = _core.unsqueeze(_core.pad(offsets, 0, 0, 1, call.value(indices.elements, DataType.int32)), [1])
    place = call.positions(indices, 0)
    inside = (place >= part(bounds, 0, 0, bags)) & (place < part(bounds, 0, 1, bags + 1))
    inside = inside & _core.not_equal(indices, padding_idx)
    sizes = total(floats(inside), [1])
    if mode == 2:
        greatest = _core.reduce(select(_core.unsqueeze(inside, [2]), rows, -math.inf), ScalarOp.max, [1])
        return [select(sizes > 0, _core.squeeze(greatest, [1]), 0), None, None, None]
    sums = _core.matmul(floats(inside), rows, DataType.float32)
    return [sums / _core.maximum(sizes, 1) if mode == 1 else sums, None, None, None]
