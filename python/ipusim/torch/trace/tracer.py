"""Tracing one call of a model, with its backward pass if it is trained."""

from __future__ import annotations

import pickle
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensorMode

from ipusim.errors import InputError
from ipusim.torch import locks, sharing
from ipusim.torch.module_paths import ModulePaths
from ipusim.torch.recording import Recording, Settings, current
from ipusim.torch.structure import Form, flatten
from ipusim.torch.trace import backward, lending, next_call
from ipusim.torch.trace.attributes import Attributes, Change
from ipusim.torch.trace.functions import Functions
from ipusim.torch.trace.mixed_types import recurrences_of_either_type
from ipusim.torch.trace.nodes import LOSS_SCALE, Node, Traced, needed_for
from ipusim.torch.trace.recorder import Recorder
from ipusim.torch.trace.stand_ins import Key, StandIns, with_others
from ipusim.torch.trace.state import State


@dataclass
class Job:
    """What to trace. No values are used but those of constants."""

    model: nn.Module
    #: Gives the model's arguments, by position and by name, around tensors like `inputs`.
    arguments: Callable[[list[Tensor]], tuple[Sequence[Any], Mapping[str, Any]]]
    inputs: Sequence[Tensor]
    state: Mapping[str, Tensor]
    #: The weights that the optimizer has, or None for inference.
    trainable: Sequence[str] | None
    #: The modules' `training` flags, by their ids.
    flags: Mapping[int, bool]
    block_chips: Mapping[str, int]
    #: What to call. By default it is the model itself, with its hooks.
    method: Callable[..., Any] | None = None
    settings: Settings = field(default_factory=Settings)
    #: By name: what the model is to see in place of a tensor of its state, as far as shape and type go.
    shown: Mapping[str, Tensor] = field(default_factory=dict)
    #: The files and lines of the loops and branches whose gradients the device cannot compute in a loop or a branch.
    written_out: frozenset[tuple[str, int]] = frozenset()

    @property
    def tensors(self) -> dict[Key, Tensor]:
        return dict([*self.state.items(), *enumerate(self.inputs)])


@dataclass
class Trace:
    nodes: list[Node]
    placeholders: Mapping[Key, Traced]
    result: Form
    outputs: list[Traced]
    loss: Traced | None = None
    #: Of the loss times LOSS_SCALE, for the weights that it reaches.
    gradients: dict[str, Traced] = field(default_factory=dict)
    #: Whether the model's own code computes with gradients, as a hook does. It must see them without any loss scale.
    handles_gradients: bool = False
    changed_state: dict[str, Traced] = field(default_factory=dict)
    changed_inputs: dict[int, Traced] = field(default_factory=dict)
    #: The host's tensors whose values it holds as constants.
    captured: list[Tensor] = field(default_factory=list)
    #: Whether it holds only for tensors with the strides that it was made for.
    depends_on_strides: bool = False
    #: Whether it changes an input's own shape, as `unsqueeze_` does.
    reshapes_inputs: bool = False
    warnings: list[str] = field(default_factory=list)
    #: The overlap modes that the model has given to inputs and to outputs, by their numbers.
    input_overlaps: dict[int, int] = field(default_factory=dict)
    output_overlaps: dict[int, int] = field(default_factory=dict)

    @property
    def results(self) -> list[Traced]:
        changed = [*self.changed_state.values(), *self.changed_inputs.values()]
        return [*self.outputs, *([self.loss] if self.loss else []), *self.gradients.values(), *changed]

    @property
    def needed(self) -> list[Node]:
        return needed_for([*(value.node for value in self.results), *(node for node in self.nodes if node.has_effect)])

    @property
    def identity(self) -> tuple[Form, str]:
        """Equal for two traces that give the same results."""
        effects = [node.digest for node in self.nodes if node.has_effect]
        named = [dict(zip(self.result.tensor_paths(), self.outputs, strict=True)), self.gradients, self.changed_state]
        return self.result, repr(([sorted(one.items()) for one in named], self.loss, self.changed_inputs, effects))


class Tracer:
    """Functions that run within a model find it in `recording.current`."""

    def __init__(self, job: Job, others: Sequence[Tensor], exact: bool) -> None:
        self.job, self.others, self.exact = job, others, exact
        self.recording = Recording(job.trainable is not None, job.block_chips, ModulePaths(job.model), job.settings)
        self.recorder = Recorder(self.recording, self._stand_in)
        self.flags = dict(job.flags)
        #: The function modes of the bodies whose gradients are being derived, the innermost last.
        self.deriving: list[object] = []
        self.stand_ins: StandIns
        self.state: State

    def _stand_in(self, tensor: Tensor) -> Tensor:
        return self.stand_ins(tensor)

    @contextmanager
    def _tracing(self) -> Iterator[Attributes]:
        with ExitStack() as stack:
            stack.enter_context(locks.tracing)
            attributes = Attributes(self.job.model)
            stack.callback(attributes.restore, variables_too=False)
            stack.enter_context(lending.plain_operations(self.recording.training))
            stack.enter_context(lending.lending_tables(self.job.model, self.recording))
            stack.enter_context(lending.lending_flags(self.flags))
            stack.enter_context(lending.converting_in_place())
            stack.enter_context(recurrences_of_either_type())
            stack.enter_context(lending.following_generator(self.recorder))
            stack.callback(current.reset, current.set(self))
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.set_grad_enabled(self.recording.training))
            stack.enter_context(FakeTensorMode(allow_non_fake_inputs=True))
            stack.enter_context(self.recorder)
            yield attributes

    def run(self) -> Trace:
        generators = _python_generators()
        with self._tracing() as attributes:
            trace = self.call()
            if changes := attributes.changes() + self.state.other_changes() + self._changed_flags():
                next_call.check_repeats(self, trace, changes)
            if self.recording.training and (tracked := self.state.with_history()):
                next_call.check_history_ends(self, trace, tracked)
        for path in attributes.iterators[:1]:
            trace.warnings.append(f"'{path}' is an iterator, and calls on the device do not advance it")
        if generators != _python_generators():
            trace.warnings.append(
                "random numbers were drawn from Python or NumPy while the model was traced, and every call will "
                "use those same ones; draw with torch instead"
            )
        return trace

    def _changed_flags(self) -> list[Change]:
        return [
            Change(f"{name}.training".removeprefix("."), old, not old)
            for name, module in self.job.model.named_modules()
            if (old := self.job.flags.get(id(module))) != self.flags.get(id(module))
        ]

    def call(self, earlier: State | None = None, prepare: Callable[[], None] = lambda: None) -> Trace:
        """`earlier` is the state that a call before it has left. `prepare` runs just before the model."""
        job, recorder = self.job, self.recorder
        self.recording.restart()
        recorder.draws = 0
        with recorder.collecting() as nodes:
            self.stand_ins = StandIns(recorder, job.tensors, self.others, self.exact, job.shown)
            self.state = State(job.model, job.state, self.stand_ins, earlier)
            inputs = [self.stand_ins.tensors[index] for index in range(len(job.inputs))]
            for stand_in, tensor in zip(inputs, job.inputs, strict=True):
                stand_in.requires_grad_(tensor.requires_grad and tensor.is_leaf)
            prepare()
            trace, outputs = self._forward(nodes, inputs)
            if job.trainable is not None:
                self._add_gradients(trace, outputs, job.trainable)
            trace.changed_state = self.state.changed(trace.gradients)
            trace.changed_inputs = self.state.changed_inputs()
            trace.reshapes_inputs = self.state.reshapes_inputs()
        self._add_overlaps(trace)
        trace.warnings += dict.fromkeys(self.recording.warnings)
        if trace.reshapes_inputs:
            trace.warnings.append("the model changes the shape of an argument in place, which its caller will not see")
        trace.captured = self.stand_ins.captured + recorder.borrowed
        trace.depends_on_strides = recorder.depends_on_strides
        return trace

    def _add_overlaps(self, trace: Trace) -> None:
        marked = self.recording.output_overlaps
        trace.input_overlaps = self.recording.input_overlaps
        trace.output_overlaps = {i: marked[repr(x)] for i, x in enumerate(trace.outputs) if repr(x) in marked}
        if marked.keys() - map(repr, trace.outputs):
            raise InputError("set_overlap_for_output was given a tensor that the model does not return as it is")

    def _forward(self, nodes: list[Node], inputs: list[Tensor]) -> tuple[Trace, list[Tensor]]:
        args, kwargs = self.job.arguments(inputs)
        containers = Attributes({"args": tuple(args), **kwargs})
        try:
            with Functions(self.recorder, self.stand_ins) as functions:
                result = (self.job.method or self.job.model)(*args, **kwargs)
                functions.check_finished()
            outputs: list[Tensor] = []
            form = flatten(result, outputs)
            trace = Trace(nodes, self.stand_ins.placeholders, form, [self.recorder.read(output) for output in outputs])
            for change in containers.changes()[:1]:
                trace.warnings.append(
                    f"the model assigns to {change.path}, and its caller will not see that; return it"
                )
        finally:
            containers.restore()
        return trace, outputs

    def _add_gradients(self, trace: Trace, outputs: Sequence[Tensor], trainable: Sequence[str]) -> None:
        marked = backward.final_loss(self.recording.losses)
        loss = marked.sum()
        backward.check_reaches_weights(loss, self.stand_ins, self.job.state)
        trace.loss = self.recorder.read(loss)
        scale = self.recorder.tensor_of(self.stand_ins.placeholder(LOSS_SCALE, torch.float32, []))
        trace.warnings += backward.doubts(marked, outputs, self.recording.sides)
        weights = {name: self.stand_ins.tensors[name] for name in trainable if name in self.job.state}
        trace.handles_gradients = any(weight.grad is not None for weight in weights.values())
        with Functions(self.recorder, self.stand_ins) as functions:
            backward.run(loss, scale)
        trace.handles_gradients |= bool(functions.sources & self.stand_ins.placeholders[LOSS_SCALE].node.sources)
        gradients = {name: weight.grad for name, weight in weights.items()}
        trace.gradients = {name: self.recorder.read(found) for name, found in gradients.items() if found is not None}
        if not trace.gradients:
            raise InputError("the model has no loss that depends on the weights that the optimizer has")


def _python_generators() -> object:
    return random.getstate(), pickle.dumps(np.random.get_state())


class MustBeWrittenOut(Exception):
    """Tracing starts again, since trying a loop or a branch may have left its marks on the model's Python state."""

    def __init__(self, place: tuple[str, int]) -> None:
        super().__init__(place)
        self.place = place


def trace(job: Job) -> Trace:
    while True:
        try:
            return _trace(job)
        except MustBeWrittenOut as found:
            job = replace(job, written_out=job.written_out | {found.place})


def _trace(job: Job) -> Trace:
    """The trace is first made for tensors that are contiguous and separate, so that most serve any others too."""
    given = job.tensors
    with torch._C.DisableTorchFunction():
        has_odd_strides = any(not x.is_contiguous() or x.storage_offset() for x in given.values())
    tracer = Tracer(job, [], exact=False)
    try:
        plain = tracer.run()
    except RuntimeError:
        # as_strided may have gone beyond a stand-in that is shorter than its tensor's storage.
        if not (tracer.recorder.depends_on_strides and has_odd_strides):
            raise
        return Tracer(job, tracer.stand_ins.captured, exact=True).run()
    changed = {*plain.changed_state, *plain.changed_inputs}
    shares = any(
        changed.intersection(group) or (set(group) - given.keys() and job.state.keys() & group)
        for group in sharing.overlapping(with_others(given, plain.captured))
    )
    if shares or (plain.depends_on_strides and has_odd_strides):
        return Tracer(job, plain.captured, exact=True).run()
    return plain
