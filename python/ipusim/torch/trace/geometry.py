"""Which elements of its storage a tensor shows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor


def row_major_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


class Geometry(NamedTuple):
    """Strides and the offset count elements. An axis of extent 1 has the stride 0, so that equal views are equal."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @staticmethod
    def make(shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> Geometry:
        plain = (0 if extent == 1 else stride for extent, stride in zip(shape, strides, strict=True))
        return Geometry(tuple(shape), tuple(plain), offset)

    @staticmethod
    def of(tensor: Tensor) -> Geometry:
        return Geometry.make(tensor.shape, tensor.stride(), int(tensor.storage_offset()))

    @staticmethod
    def contiguous(shape: Sequence[int]) -> Geometry:
        return Geometry.make(shape, row_major_strides(shape))

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def end(self) -> int:
        """The place after its last element."""
        return self.offset + 1 + sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))

    @property
    def order(self) -> list[int]:
        """Its axes, from the longest stride to the shortest."""
        return sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])

    def permuted(self, order: Sequence[int]) -> Geometry:
        return Geometry(tuple(self.shape[a] for a in order), tuple(self.strides[a] for a in order), self.offset)

    @property
    def is_dense(self) -> bool:
        """Whether it shows each element from its offset to its end exactly once."""
        ordered = self.permuted(self.order)
        return ordered.strides == Geometry.contiguous(ordered.shape).strides

    def fills(self, elements: int) -> bool:
        return self.offset == 0 and self.elements == elements and self.is_dense

    def may_overlap(self, other: Geometry) -> bool:
        return self.offset < other.end and other.offset < self.end

    def shown_in(self, flat: Tensor) -> Tensor:
        return flat.as_strided(self.shape, self.strides, self.offset)
