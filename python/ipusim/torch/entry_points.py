"""The methods of a model that run on the device, each as a program of one executable."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import nn

from ipusim import _core
from ipusim.errors import InputError
from ipusim.torch.arguments import Arguments
from ipusim.torch.assumptions import Assumptions, names_in, shared_memory
from ipusim.torch.distributions import seen_by_the_model
from ipusim.torch.enums import HalfFloatCastingBehavior
from ipusim.torch.host_functions import function_named
from ipusim.torch.interface import FORWARD, Interface
from ipusim.torch.log import warn
from ipusim.torch.model_view import Views
from ipusim.torch.options import Options
from ipusim.torch.plan import Plan
from ipusim.torch.program import Program
from ipusim.torch.recording import Settings
from ipusim.torch.shared_state import SharedState
from ipusim.torch.trace import tracer
from ipusim.torch.trace.nodes import Kind
from ipusim.torch.updates import Updates
from ipusim.torch.weights import state_of

#: The arguments of a call, by position and by name.
Call = tuple[Sequence[Any], Mapping[str, Any]]


def method_of(model: nn.Module, name: str) -> Callable[..., Any]:
    """The name may lead through submodules, as `encoder.embed` does, and may end at one."""
    found: Any = model
    for part in name.split("."):
        found = getattr(found, part, None)
    if not callable(found):
        raise InputError(f"{type(model).__name__} has no method or submodule '{name}'")
    method: Callable[..., Any] = found
    return method


def _options_of(method: str, options: Options, trains: bool) -> Options:
    """Only `forward` trains, and the anchors are its own."""
    if method == FORWARD:
        return options
    own = options.clone()._set(anchored_tensors={})
    if trains:
        own.Training.gradientAccumulation(1)
    return own


def _trace(views: Views, options: Options, interface: Interface, arguments: Arguments) -> tracer.Trace:
    model, paths, updates = views.model, interface.inputs, interface.updates
    inputs, state, strategy = arguments.first_micro_batch(options), state_of(model), options.execution_strategy
    settings = Settings(
        strategy.get("phases", {}),
        strategy.get("sets", 1),
        options.Precision.half_float_casting == HalfFloatCastingBehavior.FloatDowncastToHalf,
        options.location_excludes,
        options.module_namescope,
    )
    job = tracer.Job(
        model,
        lambda stand_ins: arguments.with_tensors(dict(zip(paths, stand_ins, strict=True))),
        [inputs[path] for path in paths],
        state,
        [name for group in updates.groups for name in group.weights] if updates else None,
        views.flags(),
        options.execution_strategy["chips"],
        None if interface.method == FORWARD else method_of(model, interface.method),
        settings,
        {name: one.on_a_replica(state[name]) for name, one in seen_by_the_model(model, options).items()},
    )
    return tracer.trace(job)


@dataclass
class EntryPoint:
    interface: Interface
    options: Options
    assumptions: Assumptions
    #: It is kept for when another entry point joins the executable. One that was loaded from a file has none.
    plan: Plan | None = None

    @staticmethod
    def traced(views: Views, options: Options, method: str, call: Call, updates: Updates | None) -> EntryPoint:
        """`updates` are those of the executor's optimizer. Its interface is complete once it has been linked."""
        function = method_of(views.model, method)
        parameters = inspect.signature(function.forward if isinstance(function, nn.Module) else function).parameters
        kinds = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
        positional = [name for name, one in parameters.items() if one.kind in kinds]
        arguments, options = Arguments(positional, *call), _options_of(method, options, updates is not None)
        interface = Interface(positional, arguments.form, arguments.form, list(arguments.tensors), method=method)
        interface.updates = updates if method == FORWARD else None
        trace = _trace(views, options, interface, arguments)
        for message in trace.warnings:
            warn(message)
        interface.result = trace.result
        return EntryPoint(interface, options, Assumptions(views.model, trace, arguments), Plan(trace))

    @staticmethod
    def loaded(model: nn.Module, options: Options, interface: Interface, trains: bool) -> EntryPoint:
        return EntryPoint(interface, _options_of(interface.method, options, trains), Assumptions(model))

    def host_functions(self, model: nn.Module) -> list[Callable[..., Any]]:
        """One for each of the interface's calls of the host."""
        if self.plan is None or not self.interface.host_calls:
            return [function_named(model, call["name"]) for call in self.interface.host_calls]
        return [node.detail.function for node in self.plan.of_kind(Kind.host)]

    def trace_again(self, views: Views, arguments: Arguments) -> tracer.Trace:
        return _trace(views, self.options, self.interface, arguments)


def _check_micro_batches_apart(shared: Sequence[list[Any]], options: Options) -> None:
    """A micro-batch sees what it writes to its own inputs, and not what another one does."""
    for group in shared if options._micro_batches() > 1 else ():
        inputs = [place for name, *place in group if name.startswith(" ")]
        if inputs and inputs != inputs[:1] * len(group):
            raise InputError(f"{names_in(group)} overlap, and with several micro-batches none of them may change")


def link(
    model: nn.Module, entries: Sequence[EntryPoint], options: Options, processes: int
) -> tuple[_core.Executable, list[EntryPoint]]:
    """Compiles a program for each, and gives them again with their interfaces filled in."""
    plans, state = [entry.plan for entry in entries if entry.plan], state_of(model)
    if len(plans) < len(entries):
        raise InputError("a model that was loaded from a file has only the entry points that were saved")
    shared, linked = SharedState(plans, state, seen_by_the_model(model, options), options, processes), []
    for entry, plan in zip(entries, plans, strict=True):
        old, example = entry.interface, entry.assumptions.example
        assert example is not None
        interface = Interface(old.positional, old.arguments, old.result, updates=old.updates, method=old.method)
        Program(shared, plan, entry.options, interface)
        interface.shared_memory = shared_memory(interface, state, example)
        _check_micro_batches_apart(interface.shared_memory, entry.options)
        linked.append(EntryPoint(interface, entry.options, entry.assumptions, plan))
    return shared.compile(), linked
