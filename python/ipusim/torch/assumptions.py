"""What a compiled program takes for granted about its model and its calls, beyond shapes and types."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from ipusim.errors import InputError
from ipusim.torch import locks, sharing
from ipusim.torch.arguments import Arguments
from ipusim.torch.interface import Interface
from ipusim.torch.tensors import fingerprint
from ipusim.torch.trace.attributes import Attributes
from ipusim.torch.trace.tracer import Trace


def shared_memory(interface: Interface, state: Mapping[str, Tensor], arguments: Arguments) -> list[list[object]]:
    """What the program changes, and shares memory with something else. An argument's name starts with a space."""
    if not interface.changed_inputs and not interface.changed_state:
        return []
    tensors = {**state, **{f" {name}": arguments.tensors[name] for name in interface.inputs}}
    return sharing.describe(tensors, {*interface.changed_state, *(f" {name}" for name in interface.changed_inputs)})


def names_in(group: list[object]) -> str:
    names = [member[0] for member in group if isinstance(member, list)]
    return " and ".join(f"the argument '{name[1:]}'" if name.startswith(" ") else f"'{name}'" for name in names)


def _strides(arguments: Arguments) -> dict[str, object]:
    with torch._C.DisableTorchFunction():
        return {name: (x.stride(), x.storage_offset()) for name, x in arguments.tensors.items()}


class Assumptions:
    """When any of them no longer holds, the model is traced again. If that gives the same program, all is well."""

    def __init__(self, model: nn.Module, trace: Trace | None = None, arguments: Arguments | None = None) -> None:
        """A program that was loaded from a file has no trace."""
        self._model, self._identity = model, trace and trace.identity
        self._orders = {arguments.order} if arguments else set()
        self._strides = _strides(arguments) if arguments and trace and trace.depends_on_strides else None
        self._reshapes_inputs = trace is not None and trace.reshapes_inputs
        self._take_model(trace)

    def _take_model(self, trace: Trace | None) -> None:
        with locks.tracing:
            self._attributes = Attributes(self._model)
        self._captured = [(tensor, fingerprint(tensor)) for tensor in (trace.captured if trace else ())]

    def check(self, arguments: Arguments, trace_again: Callable[[], Trace]) -> None:
        with locks.tracing:
            changes = self._attributes.changes()
        if replaced := [change.path for change in changes if change.is_of_a_module]:
            raise InputError(
                f"the module '{replaced[0]}' has been replaced since the model was compiled; wrap it again"
            )
        if self._reshapes_inputs and len(set(map(id, arguments.tensors.values()))) < len(arguments.tensors):
            raise InputError("one tensor is given twice, and the model changes an argument's shape in place")
        if self._identity is None:
            return
        if changes:
            doubt = f"'{changes[0].path}' has changed since the model was compiled; wrap it again"
        elif edited := [tensor for tensor, known in self._captured if fingerprint(tensor) != known]:
            doubt = (
                f"a tensor of the shape {list(edited[0].shape)} that the model uses has changed since it was compiled "
                "in as a constant; make it a buffer or an argument"
            )
        elif arguments.order not in self._orders:
            doubt = "the keys of a dict are in another order than when the model was compiled, and it depends on that"
        elif self._strides not in (None, _strides(arguments)):
            doubt = (
                "an argument has other strides than when the model was compiled, and they decide what the model "
                "reads or changes; pass contiguous tensors"
            )
        else:
            return
        if (trace := trace_again()).identity != self._identity:
            raise InputError(doubt)
        self._orders = {arguments.order} if changes else self._orders | {arguments.order}
        self._take_model(trace)
