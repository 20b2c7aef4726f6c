"""What a traced call does to the model's parameters and buffers, and to its inputs."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Mapping, MutableMapping
from typing import Any

import torch
from torch import Tensor, nn

from ipusim import _core
from ipusim.errors import InputError
from ipusim.torch.tensors import data_type, is_supported
from ipusim.torch.trace import backward
from ipusim.torch.trace.attributes import Change
from ipusim.torch.trace.nodes import Traced
from ipusim.torch.trace.stand_ins import Binding, StandIns

Table = MutableMapping[str, Any]


def _keeps_values(given: torch.dtype, held: torch.dtype) -> bool:
    """Whether a variable of one type can take the place of a tensor of another, on the device."""
    if given == held or not (is_supported(given) and is_supported(held)):
        return given == held
    if _core.narrowed(data_type(given)) == _core.narrowed(data_type(held)):
        return True
    return given.is_floating_point == held.is_floating_point and torch.promote_types(given, held) == held


class State:
    """Puts the stand-ins into the model's tables, which must be lent, and follows them there."""

    def __init__(
        self, model: nn.Module, tensors: Mapping[str, Tensor], stand_ins: StandIns, earlier: State | None
    ) -> None:
        self.model, self.stand_ins = model, stand_ins
        #: The entries that hold each tensor. A tied one has several.
        self.entries: dict[str, list[tuple[Table, str]]] = {name: [] for name in tensors}
        if earlier is None:
            names = {id(tensor): name for name, tensor in tensors.items()}
            self._tables = [
                (path, table) for path, one in model.named_modules() for table in (one._parameters, one._buffers)
            ]
            for _, table in self._tables:
                for entry, tensor in table.items():
                    if id(tensor) in names and isinstance(table, MutableMapping):
                        self.entries[names[id(tensor)]].append((table, entry))
        else:
            self.entries, self._tables = earlier.entries, earlier._tables
        for name, tensor in tensors.items():
            stand_in = stand_ins.tensors[name]
            with torch._C.DisableTorchFunction():
                vars(stand_in).update({key: value for key, value in vars(tensor).items() if key != "_owner"})
                stand_in._is_param = isinstance(tensor, nn.Parameter)
            backward.prepare(stand_in, tensor, None if earlier is None else earlier._needs_gradient(name))
            if earlier is not None:
                # The model may have kept the earlier call's stand-in, as it would keep the tensor itself.
                stand_ins.stand_for(earlier._held(name), stand_in)
            for table, entry in self.entries[name]:
                table[entry] = stand_in
        self._before = [dict(table.items()) for _, table in self._tables]
        self._needed_gradient = {name: self._needs_gradient(name) for name in tensors}
        stand_ins.recorder.recording.assignments.clear()

    def _needs_gradient(self, name: str) -> bool:
        stand_in = self.stand_ins.tensors[name]
        # Inference records no history, and there autograd refuses the question for a view whose base was written to.
        return stand_in.requires_grad and (not self.stand_ins.recorder.recording.training or stand_in.is_leaf)

    def refusal(self, what: str, assigned: Tensor | None = None) -> InputError:
        """It names the line of the assignment if that is known, and otherwise the model's forward function."""
        code = getattr(inspect.unwrap(self.model.forward), "__code__", None)
        place = self.stand_ins.recorder.recording.assignments.get(id(assigned)) if assigned is not None else None
        place = place or (code and (code.co_filename, code.co_firstlineno))
        return InputError(("{}:{}: ".format(*place) if place else "") + what)

    def _held(self, name: str) -> Tensor:
        held = [table.get(entry) for table, entry in self.entries[name]] or [self.stand_ins.tensors[name]]
        if not isinstance(held[0], Tensor) or any(one is not held[0] for one in held):
            raise self.refusal(f"the model removes '{name}', or parts it from a tensor that it is tied to", held[0])
        return self.stand_ins(held[0])

    def bindings(self) -> dict[str, Binding]:
        return {name: self.stand_ins.binding(self._held(name)) for name in self.entries}

    def with_history(self) -> dict[str, Tensor]:
        """Those that autograd has seen computed from a weight."""
        with torch._C.DisableTorchFunction():
            held = {name: self._held(name) for name in self.entries}
            return {name: tensor for name, tensor in held.items() if tensor.requires_grad and not tensor.is_leaf}

    def rebind(self, bindings: Mapping[str, Binding]) -> None:
        """Undoes the assignments to parameters and buffers, and to their `data`, since `bindings` was taken."""
        for name, old in bindings.items():
            for table, entry in self.entries[name]:
                table[entry] = old.tensor
            if not self.stand_ins.binding(old.tensor).shows_same(old):
                with self.stand_ins.recorder.blank():
                    shown = torch.empty(0, dtype=old.dtype, device="cpu")
                    old.tensor.data = shown.set_(old.storage.handle, old.geometry.offset, *old.geometry[:2])

    def other_changes(self) -> list[Change]:
        """The model may have made parameters or buffers that it did not have, or frozen some. That is Python state."""
        switched = [
            Change(f"{name}.requires_grad", old, not old)
            for name, old in self._needed_gradient.items()
            if old != self._needs_gradient(name)
        ]
        return switched + [
            Change(f"{path}.{entry}".removeprefix("."), None, tensor)
            for (path, table), before in zip(self._tables, self._before, strict=True)
            for entry, tensor in table.items()
            if tensor is not None and before.get(entry) is None
        ]

    def changed(self, trained: Collection[str]) -> dict[str, Traced]:
        """The new values of the parameters and buffers that have any."""
        initial, final = self.stand_ins.initial, self.bindings()
        moved = [name for name, binding in final.items() if not binding.shows_same(initial[name])]
        for name in final:
            if name in trained and final[name].tensor is not initial[name].tensor:
                what = f"the model replaces '{name}', which the optimizer holds; assign to its data"
                raise self.refusal(what, final[name].tensor)
        for name in moved:
            if problem := self._problem_of_move(name, final, trained):
                raise self.refusal(problem, final[name].tensor)
        written = [name for name, binding in final.items() if name in moved or binding.storage.contents.written]
        return {name: self.stand_ins.recorder.read(final[name].tensor) for name in written}

    def _problem_of_move(self, name: str, final: Mapping[str, Binding], trained: Collection[str]) -> str | None:
        """Every call runs one program, so what the next call finds must be like what this one did."""
        initial, new = self.stand_ins.initial, final[name]
        old = initial[name]
        if new.geometry.shape != old.geometry.shape:
            return f"the model gives '{name}' another shape"
        if not _keeps_values(new.dtype, old.dtype):
            return f"the model changes the type of '{name}' from {old.dtype} to {new.dtype}"
        if self.stand_ins.recorder.depends_on_strides and new.geometry.strides != old.geometry.strides:
            return f"the model gives '{name}' other strides, which decide what it shares; use copy_"

        def is_written(one: str) -> bool:
            return one in trained or initial[one].storage.contents.written

        if parted := [other for other in final if other != name and initial[other].overlaps(old)]:
            return f"the model assigns to '{name}', which shares memory with '{parted[0]}'; use copy_"
        joined = [other for other in final if other != name and final[other].overlaps(new)]
        inputs = [binding for binding in self._inputs().values() if binding.overlaps(new)]
        other_is_written = any(map(is_written, joined)) or any(one.storage.contents.written for one in inputs)
        if other_is_written or ((joined or inputs or new.storage.read_only) and is_written(name)):
            other = f"'{joined[0]}'" if joined else "a tensor of the host"
            return (
                f"the model makes '{name}' share memory with {other}, and one of them is changed in place; "
                "assign a clone"
            )
        return None

    def _inputs(self) -> dict[int, Binding]:
        return {index: old for index, old in self.stand_ins.initial.items() if isinstance(index, int)}

    def reshapes_inputs(self) -> bool:
        return not all(self.stand_ins.binding(old.tensor).shows_same(old) for old in self._inputs().values())

    def changed_inputs(self) -> dict[int, Traced]:
        changed = {}
        for index, old in self._inputs().items():
            new = self.stand_ins.binding(old.tensor)
            is_resized = new.geometry.elements != old.geometry.elements and old.storage.contents.written
            if new.storage is not old.storage or is_resized:
                raise self.refusal("the model resizes or assigns to the data of an argument; use copy_", old.tensor)
            if old.storage.contents.written:
                changed[index] = old.storage.contents.read(old.geometry)
        return changed
