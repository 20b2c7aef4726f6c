"""What each storage of the stand-ins holds, at the present point of a trace."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ipusim.torch.trace.constants import on_host
from ipusim.torch.trace.errors import USE_A_BUFFER, refusal
from ipusim.torch.trace.geometry import Geometry
from ipusim.torch.trace.nodes import DEVICE_ONLY, Kind, Node, Traced, view, zeros


def lies_within(geometry: Geometry, parts: Sequence[Geometry]) -> bool:
    if geometry in parts or geometry.elements == 0:
        return True
    with on_host():
        shown = torch.zeros(max(part.end for part in (*parts, geometry)), dtype=torch.bool)
        for part in parts:
            part.shown_in(shown).fill_(True)
        return bool(geometry.shown_in(shown).all())


def _bits_as(value: Traced, tensor: Tensor) -> str:
    return f"aten.view of the bits of {value.dtype} as {tensor.dtype}"


@dataclass(frozen=True)
class Contents:
    #: The value of all the storage's elements, and the geometry with which that fills it.
    whole: Traced
    layout: Geometry
    #: The values of the views that have been read or written, so that a write and a later read cost nothing.
    views: dict[Geometry, Traced] = field(default_factory=dict)
    written: bool = False

    def read(self, geometry: Geometry) -> Traced:
        if geometry == self.layout:
            return self.whole
        if geometry not in self.views:
            self.views[geometry] = view(self.whole, self.layout, geometry)
        return self.views[geometry]


@dataclass(eq=False)
class Storage:
    #: Holding this keeps its address from being given to another.
    handle: torch.UntypedStorage
    contents: Contents
    #: Storages are numbered in the order of their making. Those of the host's own tensors have 0.
    number: int
    #: If it holds a tensor of the host that is no parameter, buffer or input, and so cannot change.
    read_only: bool = False
    #: For one that is put together from the host's tensors: which of its elements they give.
    parts: Sequence[Geometry] = ()
    #: Whether strides have decided if it is shared or copied, as they do in `reshape`.
    shared_by_strides: bool = False
    #: Whether any view of it has been made that autograd could follow.
    has_views: bool = False

    def check_holds(self, geometry: Geometry) -> None:
        if self.parts and not lies_within(geometry, self.parts):
            raise refusal("as_strided reaches memory outside the tensors that the device is given; pass their base")


class Storages:
    def __init__(self, add: Callable[[Node], Node]) -> None:
        #: Gives a node its origin and its place in the trace.
        self._add = add
        self._all: dict[int, Storage] = {}
        #: For each open loop or branch: the first storage of its own, and what those before it held when it began.
        self._journals: list[tuple[int, dict[Storage, Contents]]] = []
        #: The storages from before this number are those of an earlier call, and this is told what is read of them.
        self.earlier_call: tuple[int, Callable[[Traced], None]] | None = None

    @property
    def next_number(self) -> int:
        return len(self._all) + 1

    @property
    def depth(self) -> int:
        """How many loops and branches are open."""
        return len(self._journals)

    def find(self, tensor: Tensor) -> Storage | None:
        while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            tensor = torch._C._functorch.get_unwrapped(tensor)
        return self._all.get(tensor.untyped_storage()._cdata)

    def of(self, tensor: Tensor) -> Storage:
        if (storage := self.find(tensor)) is None:
            raise refusal(f"a tensor has no value: it may be left over from compiling another model; {USE_A_BUFFER}")
        return storage

    def bind(self, tensor: Tensor, value: Traced) -> Storage:
        """Gives a tensor that has a new storage its value."""
        handle, geometry = tensor.untyped_storage(), Geometry.of(tensor)
        elements = handle.nbytes() // tensor.element_size()
        contents = Contents(value, geometry)
        if geometry.elements and not geometry.fills(elements):
            blank = Contents(zeros(value.dtype, [elements]), Geometry.contiguous([elements]))
            contents = self.replaced(blank, geometry, value)
        storage = self._all[handle._cdata] = Storage(handle, contents, self.next_number)
        return storage

    def replaced(self, old: Contents, geometry: Geometry, value: Traced, written: bool = False) -> Contents:
        if geometry.fills(old.layout.elements):
            return Contents(value, geometry, {}, written)
        node = self._add(Node(Kind.replace, [old.whole, value], detail=(old.layout, geometry)))
        # Only the latest few are kept, as a loop may fill a tensor in thousands of writes.
        kept = {other: seen for other, seen in list(old.views.items())[-32:] if not other.may_overlap(geometry)}
        return Contents(node.add_result(value.dtype, old.whole.shape), old.layout, kept | {geometry: value}, written)

    def _checked(self, tensor: Tensor, geometry: Geometry) -> Storage:
        storage = self.of(tensor)
        old = storage.contents
        if tensor.dtype != old.whole.dtype or tensor.is_neg():
            raise refusal(f"the device lacks {_bits_as(old.whole, tensor)}")
        if geometry not in old.views:
            storage.check_holds(geometry)
        if geometry.end > old.layout.elements:
            # resize_ has made it longer.
            elements = max(geometry.end, storage.handle.nbytes() // tensor.element_size())
            longer = Contents(zeros(tensor.dtype, [elements]), Geometry.contiguous([elements]), {}, old.written)
            storage.contents = (
                self.replaced(longer, old.layout, old.whole, old.written) if old.layout.elements else longer
            )
        return storage

    def read(self, tensor: Tensor) -> Traced:
        geometry = Geometry.of(tensor)
        if geometry.elements == 0:
            return zeros(tensor.dtype, geometry.shape)
        if (whole := self.of(tensor).contents.whole).dtype != tensor.dtype:
            # The plan will refuse it, together with any operations on complex numbers that have led to it.
            node = Node(Kind.missing, [whole], detail=_bits_as(whole, tensor), sources=DEVICE_ONLY)
            return self._add(node).add_result(tensor.dtype, geometry.shape)
        storage = self._checked(tensor, geometry)
        value = storage.contents.read(geometry)
        if self.earlier_call and storage.number < self.earlier_call[0]:
            self.earlier_call[1](value)
        return value

    def write(self, tensor: Tensor, value: Traced) -> None:
        """`value` has the tensor's type and shape."""
        geometry = Geometry.of(tensor)
        if geometry.elements == 0:
            return
        storage = self._checked(tensor, geometry)
        if storage.read_only:
            raise refusal(f"the model writes to a tensor that is no parameter, buffer or input; {USE_A_BUFFER}")
        self.set(storage, self.replaced(storage.contents, geometry, value, written=True))

    def rename(self, tensor: Tensor, equal: Traced) -> None:
        """From now on the tensor is read as another value, which is equal to its own."""
        storage, geometry = self.of(tensor), Geometry.of(tensor)
        old = storage.contents
        if self._journals and storage.number < self._journals[-1][0]:
            return
        if geometry.fills(old.layout.elements):
            storage.contents = Contents(equal, geometry, {}, old.written)
        else:
            old.views[geometry] = equal

    def set(self, storage: Storage, contents: Contents) -> None:
        if self._journals and storage.number < self._journals[-1][0]:
            self._journals[-1][1].setdefault(storage, storage.contents)
        storage.contents = contents

    @contextmanager
    def undoing(self) -> Iterator[dict[Storage, Contents]]:
        """Afterwards the storages from before hold what they did, and what it yields has what was written to them."""
        journal: dict[Storage, Contents] = {}
        self._journals.append((self.next_number, journal))
        try:
            yield journal
        finally:
            self._journals.pop()
            for storage, before in journal.items():
                journal[storage], storage.contents = storage.contents, before
