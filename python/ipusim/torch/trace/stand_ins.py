"""The stand-ins for the host's tensors: a model's parameters and buffers, its inputs, and any others that it uses."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor

from ipusim.errors import InputError
from ipusim.torch import sharing
from ipusim.torch.trace.constants import constant, on_host
from ipusim.torch.trace.errors import refusal
from ipusim.torch.trace.geometry import Geometry
from ipusim.torch.trace.nodes import Kind, Node, Traced, zeros
from ipusim.torch.trace.recorder import Recorder
from ipusim.torch.trace.storages import Contents, Storage
from ipusim.torch.weights import bring_to_host

#: The name of a parameter or buffer, the number of an input, or LOSS_SCALE.
Key = str | int | None


def with_others(given: Mapping[Key, Tensor], others: Sequence[Tensor]) -> dict[Hashable, Tensor]:
    """Each of the others has its number, in a tuple, as its key."""
    return dict([*given.items(), *(((index,), tensor) for index, tensor in enumerate(others))])


@dataclass
class Binding:
    """What a stand-in showed at some point."""

    tensor: Tensor
    storage: Storage
    geometry: Geometry
    dtype: torch.dtype

    def shows_same(self, other: Binding) -> bool:
        return (self.storage, self.geometry, self.dtype) == (other.storage, other.geometry, other.dtype)

    def overlaps(self, other: Binding) -> bool:
        return self.storage is other.storage and self.geometry.may_overlap(other.geometry)


class StandIns:
    """Those of one call. They are contiguous and separate, unless `exact` asks for the host's own layouts."""

    def __init__(
        self,
        recorder: Recorder,
        given: Mapping[Key, Tensor],
        others: Sequence[Tensor],
        exact: bool,
        shown: Mapping[str, Tensor],
    ) -> None:
        """`others` are tensors that the model is known to use, and that may share memory with the given ones.

        A stand-in whose name is in `shown` has that tensor's shape and type, and not its own.
        """
        self.recorder, self.exact = recorder, exact
        self.placeholders: dict[Key, Traced] = {}
        self.tensors: dict[Key, Tensor] = {}
        #: The tensors of the host that have been taken as constants.
        self.captured: list[Tensor] = []
        #: For those of them that the host has computed with autograd: by the stand-in's id, the tensor and its use.
        self.with_history: dict[int, tuple[Tensor, InputError]] = {}
        self._by_id: dict[int, tuple[Tensor, Tensor]] = {}
        members = with_others(given, others)
        with on_host():
            for key, tensor in given.items():
                like = shown.get(key, tensor) if isinstance(key, str) else tensor
                self.placeholder(key, like.dtype, like.shape)
            groups = sharing.overlapping(members) if exact else []
        made: dict[Hashable, Tensor] = {}
        for group in groups:
            if any(key in given for key in group):
                made |= self._sharing({key: members[key] for key in group})
        for key, tensor in given.items():
            if key not in made:
                is_exact = exact and key not in shown
                made |= self._sharing({key: tensor}) if is_exact else {key: recorder.tensor_of(self.placeholders[key])}
            self.tensors[key] = made.pop(key)
            if isinstance(key, str):
                self.stand_for(tensor, self.tensors[key])
        for other, stand_in in made.items():
            self.stand_for(members[other], stand_in)
        self.initial = {key: self.binding(tensor) for key, tensor in self.tensors.items()}

    def placeholder(self, key: Key, dtype: torch.dtype, shape: Sequence[int]) -> Traced:
        node = Node(Kind.placeholder, detail=key, sources=2 << len(self.placeholders))
        self.placeholders[key] = node.add_result(dtype, shape)
        return self.placeholders[key]

    def binding(self, tensor: Tensor) -> Binding:
        with torch._C.DisableTorchFunction():
            return Binding(tensor, self.recorder.storages.of(tensor), Geometry.of(tensor), tensor.dtype)

    def stand_for(self, tensor: Tensor, stand_in: Tensor) -> None:
        self._by_id[id(tensor)] = tensor, stand_in

    def _sharing(self, group: Mapping[Hashable, Tensor]) -> dict[Hashable, Tensor]:
        """Views of one new storage, which lie in it as the tensors lie in the host's memory."""
        with on_host():
            if len(dtypes := {tensor.dtype for tensor in group.values()}) > 1:
                raise InputError(f"tensors of different types share memory: {', '.join(map(repr, group))}")
            first = min(group.values(), key=sharing.span_of)
            # as_strided counts from the start of the storage.
            places = [
                place._replace(offset=place.offset + int(first.storage_offset()))
                for place in sharing.places_in_common(list(group.values()))
            ]
        dtype, elements = dtypes.pop(), max(max(place.end for place in places), 0)
        given = {key: place for key, place in zip(group, places, strict=True) if key in self.placeholders}
        flat = self.recorder.tensor_of(zeros(dtype, [elements]))
        storage, values = self.recorder.storages.of(flat), {}
        for key, place in zip(group, places, strict=True):
            within = any(one.is_dense and one.offset <= place.offset and place.end <= one.end for one in given.values())
            if key not in given and not within:
                values[place] = self._constant(group[key])
                storage.read_only = True
        values |= {place: self.placeholders[key] for key, place in given.items()}
        contents = storage.contents
        for place, value in values.items():
            contents = self.recorder.storages.replaced(contents, place, value) if place.elements else contents
        storage.contents = Contents(contents.whole, contents.layout, values)
        storage.parts = [] if any(place.fills(elements) for place in values) else list(values)
        return self._related(group, places, flat)

    def _related(
        self, group: Mapping[Hashable, Tensor], places: Sequence[Geometry], flat: Tensor
    ) -> dict[Hashable, Tensor]:
        """Autograd takes them as views of one another where it takes the host's tensors so."""
        with self.recorder.blank():
            members = {id(tensor): (tensor, place) for tensor, place in zip(group.values(), places, strict=True)}
            bases = {own: id(tensor._base) if tensor._is_view() else own for own, (tensor, _) in members.items()}
            counts = collections.Counter(bases.values())
            alone = [own for own, base in bases.items() if own == base or counts[base] == 1]
            made = {base: (members[base][1].shown_in(flat) if base in members else flat).data for base in counts}
            made |= {own: members[own][1].shown_in(flat).data for own in alone if own not in made}
            made |= {own: members[own][1].shown_in(made[base]) for own, base in bases.items() if own not in alone}
            self.recorder.storages.of(flat).has_views = len(alone) < len(members)
        return {key: made[id(tensor)] for key, tensor in group.items()}

    def _constant(self, tensor: Tensor) -> Traced:
        with on_host():
            if tensor.layout != torch.strided or tensor.device.type != "cpu":
                raise refusal(f"the model uses a tensor that is {tensor.layout} on '{tensor.device}', and not dense")
            bring_to_host(tensor)
        self.captured.append(tensor)
        return constant(tensor)

    def __call__(self, tensor: Tensor) -> Tensor:
        """What takes a tensor's place in the trace."""
        if known := self._by_id.get(id(tensor)):
            return known[1]
        # The tensors of torch.func's transforms wrap stand-ins, which are all that the recorder sees of them.
        if type(tensor) is FakeTensor or torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            return tensor
        value = self._constant(tensor)
        with self.recorder.blank():
            geometry = Geometry.of(tensor)
            strides = tensor.stride() if geometry.is_dense else Geometry.contiguous(tensor.shape).strides
            stand_in = torch.empty_strided(tensor.shape, strides, dtype=tensor.dtype, device="cpu")
            if tensor.grad_fn is not None and self.recorder.recording.training:
                use = refusal(
                    "the model uses a tensor that was computed from a weight before the call, and so would keep "
                    "its old value and pass on no gradient; compute it in forward"
                )
                self.with_history[id(stand_in.requires_grad_())] = tensor, use
            storage = self.recorder.storages.bind(stand_in, value)
        storage.read_only, storage.number = True, 0
        self.stand_for(tensor, stand_in)
        return stand_in
