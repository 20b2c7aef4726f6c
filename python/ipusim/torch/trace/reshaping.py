"""Changes to a tensor's own shape or strides, where autograd follows it as a view or as the base of one.

On the host, autograd relates a view to its base by their strides. For stand-ins it repeats the operations that made
the view, and that goes wrong once either of the two has changed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from ipusim.torch.trace.errors import refusal
from ipusim.torch.trace.geometry import Geometry
from ipusim.torch.trace.storages import Storages, lies_within

IN_PLACE_VIEWS = frozenset({"t_", "transpose_", "swapaxes_", "swapdims_", "squeeze_", "unsqueeze_", "as_strided_"})
#: What autograd says of stand-ins in programs that it may accept on the host, and the refusal that replaces it.
AUTOGRAD_COMPLAINTS = {
    # It has repeated a view that has a gradient on a base that has none.
    "new_fn INTERNAL ASSERT FAILED": (
        "a view is used after a write to its base, which requires_grad_ or detach_ has parted from it; "
        "clone the tensor before that call"
    ),
    "Can't detach views in-place": (
        "detach_ is called on a view, or on a tensor that was reshaped in place while it had views; use detach"
    ),
}


def reshape_in_place(storages: Storages, name: str, tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """The Python object becomes a new view of what it was, so no tensor that autograd knows of changes."""
    is_forbidden = tensor.requires_grad and tensor.is_leaf and torch.is_grad_enabled()
    if is_forbidden or not storages.of(tensor).has_views:
        changed: Tensor = getattr(tensor, name)(*args, **kwargs)
        return changed
    if tensor.requires_grad and not torch.is_grad_enabled():
        raise refusal(f"{name} under no_grad changes a tensor that has a gradient and views; use {name[:-1]}")
    with torch.enable_grad():
        torch._C._swap_tensor_impl(tensor, getattr(tensor, name[:-1])(*args, **kwargs))
    return tensor


def check_new_data(storages: Storages, tensor: Tensor, data: Tensor) -> None:
    old, new = Geometry.of(tensor), Geometry.of(data)
    is_base = tensor.requires_grad and storages.of(tensor).has_views
    if old != new if tensor._is_view() else is_base and old != new._replace(offset=old.offset):
        raise refusal("a view, or a tensor that has views, is given data of another shape or strides; use copy_")


def check_strided_view(tensor: Tensor, view: Tensor) -> None:
    """PyTorch gives the elements beyond the first view a gradient only if something has written to their base."""
    if tensor._is_view() and not lies_within(Geometry.of(view), [Geometry.of(tensor)]):
        raise refusal("as_strided reaches beyond a view, where its gradient is not defined; call it on the view's base")


@contextmanager
def keeping_shapes(storages: Storages, targets: Sequence[Tensor]) -> Iterator[None]:
    """Refuses the other ways to change them: `resize_`, `set_`, and an `out` of the wrong shape."""
    followed = [(x, storages.of(x), Geometry.of(x)) for x in targets if storages.of(x).has_views]
    yield
    if any(storages.find(x) is not storage or Geometry.of(x) != geometry for x, storage, geometry in followed):
        raise refusal("a view, or a tensor that has views, is resized or given other memory; make a new tensor")
