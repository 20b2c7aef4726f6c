"""Which of the host's tensors share memory."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor

from ipusim.torch.trace.geometry import Geometry

Key = TypeVar("Key", bound=Hashable)


def span_of(tensor: Tensor) -> tuple[int, int]:
    """The addresses of its first byte, and of the one after its last."""
    # Where a tensor lies is no reason to fetch its values from a device.
    with torch._C.DisableTorchFunction():
        start = tensor.data_ptr()
        if tensor.is_meta:
            # Every meta storage starts at address 0, so each gets a place of its own beyond the real ones.
            start += tensor.untyped_storage()._cdata << 64
        if tensor.is_contiguous():
            return start, start + tensor.nbytes
        geometry = Geometry.of(tensor)
        return start, start + (geometry.end - geometry.offset) * tensor.element_size() if geometry.elements else start


def overlapping(tensors: Mapping[Key, Tensor]) -> list[list[Key]]:
    """The groups of two or more whose spans overlap, directly or through others, each in the mapping's order."""
    groups: list[list[tuple[int, Key]]] = []
    reached = 0
    for (start, end), number, key in sorted((span_of(x), i, key) for i, (key, x) in enumerate(tensors.items())):
        if start == end:
            continue
        if start >= reached:
            groups.append([])
        groups[-1].append((number, key))
        reached = max(reached, end)
    return [[key for _, key in sorted(group)] for group in groups if len(group) > 1]


def places_in_common(tensors: Collection[Tensor]) -> list[Geometry]:
    """Their geometries in the shortest storage that holds them all. They must have one type."""
    starts = [span_of(tensor)[0] for tensor in tensors]
    with torch._C.DisableTorchFunction():
        return [
            Geometry.of(tensor)._replace(offset=(start - min(starts)) // tensor.element_size())
            for tensor, start in zip(tensors, starts, strict=True)
        ]


def describe(tensors: Mapping[str, Tensor], changed: Collection[str]) -> list[list[Any]]:
    """The sharing that matters to a program that changes some of the tensors, in a form that JSON keeps.

    Each group lists its tensors as [name, offset, strides].
    """
    groups = [group for group in overlapping(tensors) if any(name in changed for name in group)]
    return sorted(
        [
            [name, place.offset, list(place.strides)]
            for name, place in zip(group, places_in_common([tensors[name] for name in group]), strict=True)
        ]
        for group in groups
    )
