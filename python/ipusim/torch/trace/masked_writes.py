"""Writes of a tensor that needs a gradient, at places that depend on the data.

PyTorch's backward formulas gather those places, and how many there are is not known while compiling. Each function here
does the same write with `torch.where`, whose gradient has a fixed shape, or returns NotImplemented.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor


def _needs_gradient(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad and torch.is_grad_enabled()


def _is_mask(index: Any) -> bool:
    return isinstance(index, Tensor) and index.dtype == torch.bool and index.dim() > 0


def _chosen(x: Tensor, mask: Tensor, after: int, value: Tensor, accumulate: bool = False) -> Any:
    """`x` has `after` axes behind those of the mask. The value must be the same for all that the mask picks."""
    before = x.dim() - after - mask.dim()
    shape = [1] * (before + 1 + after - value.dim()) + list(value.shape)
    extra = len(shape) - (before + 1 + after)
    fits = before >= 0 and x.shape[before : before + mask.dim()] == mask.shape and value.dtype == x.dtype
    if not fits or any(extent != 1 for extent in (*shape[:extra], shape[extra + before])):
        return NotImplemented
    shape[extra + before : extra + before + 1] = [1] * mask.dim()
    value = value.reshape(shape[extra:]).expand_as(x)
    return torch.where(mask.reshape(*mask.shape, *[1] * after), x + value if accumulate else value, x)


def _set_item(x: Tensor, key: Any, value: Any) -> Any:
    if isinstance(key, Tensor) and (key.dtype, key.dim()) == (torch.bool, 0):
        # PyTorch would branch on a mask of no axes.
        written = x.clone()
        written[...] = value
        x.copy_(torch.where(key, written, x))
        return None
    key = key if isinstance(key, tuple) else (key,)
    places = [i for i, one in enumerate(key) if not (one is None or one is ... or type(one) in (int, slice))]
    if not _needs_gradient(value) or len(places) != 1 or not _is_mask(mask := key[places[0]]):
        return NotImplemented
    left, right = key[: places[0]], key[places[0] + 1 :]
    view = x[(*left, *[slice(None)] * mask.dim(), *right)]
    if ... in left:
        after = sum(type(one) is not int for one in right)
    else:
        after = view.dim() - mask.dim() - sum(type(one) is not int for one in left)
    if (result := _chosen(view, mask, after, value)) is NotImplemented:
        return NotImplemented
    view.copy_(result)
    return None


def _index_put(input: Tensor, indices: Sequence[Any], values: Tensor, accumulate: bool = False) -> Any:
    if not _needs_gradient(values) or len(indices) != 1 or not _is_mask(indices[0]):
        return NotImplemented
    return _chosen(input, indices[0], input.dim() - indices[0].dim(), values, accumulate)


def _index_fill(input: Tensor, dim: int, index: Tensor, value: Any) -> Any:
    if not _needs_gradient(value) or value.dim() > 0:
        return NotImplemented
    filled = torch.zeros_like(input, dtype=torch.bool).index_fill(dim, index, True)
    return torch.where(filled, value.to(input.dtype), input)


def _in_place(function: Callable[..., Any]) -> Callable[..., Any]:
    def write(input: Tensor, *args: Any, **kwargs: Any) -> Any:
        result = function(input, *args, **kwargs)
        return result if result is NotImplemented else input.copy_(result)

    return write


#: By the function of PyTorch that each stands for.
MASKED_WRITES: dict[Any, Callable[..., Any]] = {
    Tensor.__setitem__: _set_item,
    torch.index_put: _index_put,
    Tensor.index_put: _index_put,
    torch.index_put_: _in_place(_index_put),
    Tensor.index_put_: _in_place(_index_put),
    torch.index_fill: _index_fill,
    Tensor.index_fill: _index_fill,
    Tensor.index_fill_: _in_place(_index_fill),
}
