"""What a compiled program takes for granted about its model and its calls, beyond shapes and types."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from ipusim.errors import InputError
from ipusim.torch import locks, sharing
from ipusim.torch.arguments import Arguments
from ipusim.torch.interface import Interface
from ipusim.torch.log import warn
from ipusim.torch.tensors import fingerprint
from ipusim.torch.trace.attributes import Attributes
from ipusim.torch.trace.tracer import Trace
from ipusim.torch.weights import state_of

_HOOKS = ("forward_pre", "forward", "backward_pre", "backward")


def shared_memory(interface: Interface, state: Mapping[str, Tensor], arguments: Arguments) -> list[list[object]]:
    """What the program changes, and shares memory with something else. An argument's name starts with a space."""
    if not interface.changed_inputs and not interface.changed_state:
        return []
    tensors = {**state, **{f" {name}": arguments.tensors[name] for name in interface.inputs}}
    return sharing.describe(tensors, {*interface.changed_state, *(f" {name}" for name in interface.changed_inputs)})


def names_in(group: list[object]) -> str:
    names = [member[0] for member in group if isinstance(member, list)]
    return " and ".join(f"the argument '{name[1:]}'" if name.startswith(" ") else f"'{name}'" for name in names)


def _switches(model: nn.Module) -> dict[str, object]:
    """What decides a trace and is no plain attribute, under names for a message."""
    tables = [getattr(nn.modules.module, f"_global_{kind}_hooks") for kind in _HOOKS]
    found: dict[str, object] = {"the set of global hooks": [list(table) for table in tables]}
    with torch._C.DisableTorchFunction():
        for name, x in state_of(model).items():
            hooks = [*(x._backward_hooks or ()), *(x._post_accumulate_grad_hooks or ())]
            found[f"the presence, requires_grad or a hook of '{name}'"] = x.requires_grad, hooks
    return found


class Assumptions:
    """When any of them no longer holds, the model is traced again. If that gives the same program, all is well."""

    def __init__(self, model: nn.Module, trace: Trace | None = None, arguments: Arguments | None = None) -> None:
        """A program that was loaded from a file has no trace."""
        self._model, self._identity = model, trace and trace.identity
        self.example = arguments
        self._orders = {arguments.order} if arguments else set()
        self._strides = arguments.strides if arguments and trace and trace.depends_on_strides else None
        self._reshapes_inputs = trace is not None and trace.reshapes_inputs
        self._take_model(trace)

    def _take_model(self, trace: Trace | None) -> None:
        with locks.tracing:
            self._attributes, self._switches = Attributes(self._model), _switches(self._model)
        self._captured = [(tensor, fingerprint(tensor)) for tensor in (trace.captured if trace else ())]

    def for_a_file(self, trace_again: Callable[[Arguments], Trace]) -> dict[str, str] | None:
        """What a loaded program must ask of its arguments, as it cannot be traced again. None if it is one itself."""
        if (example := self.example) is None:
            return None
        required = {"strides": self._strides} if self._strides else {}
        if (backwards := example.reversed()).order != example.order:
            with contextlib.suppress(InputError, RuntimeError):
                if trace_again(backwards).identity == self._identity:
                    return required
            required["order"] = example.order
        return required

    def check(self, arguments: Arguments, trace_again: Callable[[], Trace]) -> None:
        with locks.tracing:
            changes, switches = self._attributes.changes(), _switches(self._model)
        if replaced := [change.path for change in changes if change.is_of_a_module]:
            raise InputError(
                f"the module '{replaced[0]}' has been replaced since the model was compiled; wrap it again"
            )
        if self._reshapes_inputs and len(set(map(id, arguments.tensors.values()))) < len(arguments.tensors):
            raise InputError("one tensor is given twice, and the model changes an argument's shape in place")
        changed = [f"'{change.path}'" for change in changes]
        changed += [name for name in self._switches | switches if switches.get(name) != self._switches.get(name)]
        if self._identity is None and not changed:
            return
        if changed:
            doubt = f"{changed[0]} has changed since the model was compiled; wrap it again"
        elif edited := [tensor for tensor, known in self._captured if fingerprint(tensor) != known]:
            doubt = (
                f"a tensor of the shape {list(edited[0].shape)} that the model uses has changed since it was compiled "
                "in as a constant; make it a buffer or an argument"
            )
        elif arguments.order not in self._orders:
            doubt = "the keys of a dict are in another order than when the model was compiled, and it depends on that"
        elif self._strides not in (None, arguments.strides):
            doubt = (
                "an argument has other strides than when the model was compiled, and they decide what the model "
                "reads or changes; pass contiguous tensors"
            )
        else:
            return
        if self._identity is None:
            warn(f"{changed[0]} has changed, and the program that was loaded does not follow that")
            self._take_model(None)
            return
        if (trace := trace_again()).identity != self._identity:
            raise InputError(doubt)
        self._orders = {arguments.order} if changed else self._orders | {arguments.order}
        self._take_model(trace)
