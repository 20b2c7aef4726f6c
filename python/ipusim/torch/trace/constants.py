"""Constants, and working out on the host those that decide a shape or a Python value."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from ipusim.torch.tensors import fingerprint
from ipusim.torch.trace.geometry import Geometry
from ipusim.torch.trace.nodes import Kind, Node, Traced, listed, map_arguments, needed_for


@contextmanager
def on_host() -> Iterator[None]:
    """Within a trace, this lets operations run on real tensors."""
    with _disable_current_modes(), torch._C.DisableTorchFunction(), torch.no_grad():
        yield


def constant(tensor: Tensor) -> Traced:
    """It has the values that the tensor has now."""
    with on_host():
        copy = tensor.detach().clone(memory_format=torch.contiguous_format)
        key = (copy.dtype, tuple(copy.shape), fingerprint(copy))
        return Node(Kind.constant, detail=copy, key=key).add_result(copy.dtype, copy.shape)


def _in_storage_order(whole: Tensor, layout: Geometry) -> Tensor:
    return whole.permute(layout.order).clone(memory_format=torch.contiguous_format).view(-1)


def _compute(node: Node, args: Any, kwargs: Any) -> Any:
    if not isinstance(node.op, Kind):
        return node.op(*args, **kwargs)
    result = node.results[0]
    assert result is not None
    if node.op is Kind.view:
        return node.detail[1].shown_in(_in_storage_order(args[0], node.detail[0]))
    if node.op is Kind.replace:
        layout, geometry = node.detail
        flat = _in_storage_order(args[0], layout)
        flat[geometry.shown_in(torch.arange(len(flat)))] = args[1]
        return layout.shown_in(flat)
    if node.op is Kind.convert:
        cast = args[0].to(result.dtype)
        return (
            cast.reshape(result.shape)
            if cast.numel() == torch.Size(result.shape).numel()
            else cast.expand(result.shape)
        )
    return torch.zeros(result.shape, dtype=result.dtype) if node.op is Kind.zeros else node.detail


class Constants:
    def __init__(self) -> None:
        self._results: dict[Node, list[Any]] = {}

    def value(self, wanted: Traced) -> Tensor:
        """The host's tensor for a value that depends on constants alone. It must not be changed."""
        with on_host():
            for node in () if wanted.node in self._results else needed_for([wanted.node], self._results):
                operands = map_arguments(self._known, Traced, (node.args, node.kwargs))
                self._results[node] = listed(_compute(node, *operands))
        return self._known(wanted)

    def _known(self, value: Traced) -> Tensor:
        tensor: Tensor = self._results[value.node][value.index]
        return tensor
