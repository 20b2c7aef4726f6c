"""Rearranging. Views themselves have no rules: the tracer follows their strides."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ipusim import _core
from ipusim._core import Value
from ipusim.torch.rules.table import DECOMPOSITIONS, Call, axes_of, decomposition, part, rule

aten = torch.ops.aten


def _copy_of(view: Callable[..., Any]) -> Callable[..., Any]:
    """The tracer gives a decomposition's results storages of their own."""
    return lambda *args, **kwargs: view(*args, **kwargs)


def _written_through(view: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def scatter(x: Tensor, source: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = x.clone()
        view(result, *args, **kwargs).copy_(source)
        return result

    return scatter


for _name in (
    *("alias", "as_strided", "detach", "diagonal", "expand", "permute", "select", "slice", "split"),
    *("split_with_sizes", "squeeze", "t", "transpose", "unbind", "unfold", "unsqueeze"),
):
    DECOMPOSITIONS[f"{_name}_copy"] = _copy_of(getattr(aten, _name))
for _name in ("diagonal", "select", "slice"):
    DECOMPOSITIONS[f"{_name}_scatter"] = _written_through(getattr(aten, _name))


@decomposition("view_copy.default")
def _view_copy(x: Tensor, size: Sequence[int]) -> Tensor:
    return x.reshape(size)


@decomposition("as_strided_scatter")
def _strided_scatter(
    x: Tensor, source: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """The strides count in a copy of the storage, in which `x` lies where it does in its own."""
    memory = x.new_zeros(x.untyped_storage().nbytes() // x.element_size())
    result = memory.as_strided(x.shape, x.stride(), x.storage_offset()).copy_(x)
    result.as_strided(size, stride, storage_offset).copy_(source)
    return result


@rule("cat")
def _cat(call: Call, parts: Sequence[Value], dim: int = 0) -> Value:
    return _core.concat([call.value(x) for x in parts if x.elements], dim)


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
