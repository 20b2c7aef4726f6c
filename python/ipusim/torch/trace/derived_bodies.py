"""The body of a loop or a branch, traced once together with its backward pass, so that both can be copied later.

The user's function cannot run again in the backward pass, since the variables that it uses may have changed by then.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ipusim.torch.trace import backward
from ipusim.torch.trace.control_flow import Step, trying
from ipusim.torch.trace.functions import Functions
from ipusim.torch.trace.nodes import (
    DEVICE_ONLY,
    Body,
    Kind,
    Node,
    Traced,
    arguments_of,
    map_arguments,
    needed_for,
    under_views,
    values_read,
    view,
    walk,
)
from ipusim.torch.trace.recorder import Recorder
from ipusim.torch.trace.tracer import Tracer


@dataclass
class Derived:
    #: The values that the body is given.
    start: list[Traced]
    nodes: list[Node]
    results: list[Traced]
    #: Whether each result has a gradient.
    differentiable: list[bool]
    #: The tensors from outside the body that get gradients from it.
    captured: list[Tensor]
    #: The results' gradients, which the backward nodes are given.
    seeds: list[Traced]
    backward: list[Node]
    #: Of the values that the body is given, and then of the captured tensors. None stands for zeros.
    gradients: list[Traced | None]

    @property
    def identity(self) -> str:
        return repr((Body(self.nodes, self.results), self.gradients))

    def invariant(self) -> list[Node]:
        """The forward nodes whose results are the same in every iteration."""
        varying, found = {value.node for value in self.start}, []
        for node in self.nodes:
            is_own = node.has_effect or node.bodies or (node.key is not None and not isinstance(node.op, Kind))
            if is_own or any(value.node in varying for value in values_read([node])):
                varying.add(node)
            else:
                found.append(node)
        return found

    def kept(self, repeated: Iterable[Node] = ()) -> list[Traced]:
        """The forward values that the backward pass reads, if it works out those of the repeated nodes again."""
        own = {*(value.node for value in self.start), *self.nodes} - set(repeated)
        read = [*values_read(self.backward), *(under_views(one) for one in self.gradients if one)]
        return [value for value in dict.fromkeys(read) if value.node in own]


def copy_nodes(
    recorder: Recorder, nodes: Sequence[Node], given: Iterable[tuple[Traced, Tensor]], in_backward: bool = False
) -> Callable[[Traced], Tensor]:
    """Adds the nodes again, with these tensors in place of those values. Gives the new tensor for any old value."""
    values = {old: recorder.read(new) for old, new in given}

    def mapped(value: Traced) -> Traced:
        if value not in values and value.node.op is Kind.view:
            values[value] = view(mapped(value.node.operands[0]), *value.node.detail)
        return values.get(value, value)

    def copies(originals: Sequence[Node]) -> list[Node]:
        made = []
        for node in originals:
            args, kwargs = map_arguments(mapped, Traced, (tuple(node.args), node.kwargs))
            bodies = [Body(copies(one.nodes), list(map(mapped, one.results)), one.carried) for one in node.bodies]
            origin = node.origin and dataclasses.replace(node.origin, in_backward=in_backward)
            made.append(new := Node(node.op, args, kwargs, node.detail, origin, bodies, node.sources, node.key))
            for result in node.results:
                if result is None:
                    new.results.append(None)
                else:
                    values[result] = new.add_result(result.dtype, result.shape)
        return made

    recorder.nodes += copies(nodes)
    return lambda value: recorder.tensor_of(mapped(value))


class _Capturing(TorchFunctionMode):
    """Puts a leaf of its own in place of each tensor from outside that needs a gradient."""

    def __init__(self, tracer: Tracer, own: Sequence[Tensor]) -> None:
        self.stand_ins, self.since = tracer.stand_ins, torch._C._autograd._get_sequence_nr()
        self._deriving = tracer.deriving
        self.own = {id(tensor): tensor for tensor in own}
        #: By the id of a tensor from outside: that tensor, and its leaf.
        self.leaves: dict[int, tuple[Tensor, Tensor]] = {}

    def within(self, tensor: Tensor) -> Tensor:
        with torch._C.DisableTorchFunction():
            tensor = self.stand_ins(tensor)
            is_new = tensor.grad_fn is not None and tensor.grad_fn._sequence_nr() >= self.since
            if is_new or id(tensor) in self.own or not tensor.requires_grad:
                return tensor
            if id(tensor) not in self.leaves:
                leaf = tensor.detach().requires_grad_()
                self.own[id(leaf)], self.leaves[id(tensor)] = leaf, (tensor, leaf)
            return self.leaves[id(tensor)][1]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self._deriving[-1] is not self:
            return func(*args, **(kwargs or {}))
        args, kwargs = map_arguments(self.within, Tensor, (tuple(args), kwargs or {}))
        result = func(*args, **kwargs)
        self.own |= {id(tensor): tensor for tensor in arguments_of(Tensor, result)}
        return result

    def are_leaves_intact(self) -> bool:
        """What a body does to a leaf itself, such as assigning to its data, was meant for the tensor outside."""
        bind = self.stand_ins.binding
        return all(
            leaf.requires_grad and leaf.grad is None and not leaf._backward_hooks and bind(leaf).shows_same(bind(outer))
            for outer, leaf in self.leaves.values()
        )

    def encloses(self, results: Sequence[Tensor]) -> bool:
        """An autograd.Function is given its arguments without this mode, so a gradient may find another way out."""
        inside = backward.history(results, self.since)
        return all(
            id(node.variable) in self.own
            if hasattr(node, "variable")
            else all(earlier is None or earlier in inside for earlier, _ in node.next_functions)
            for node in inside
        )


def _placeholders(recorder: Recorder, like: Sequence[Tensor], role: str) -> list[Traced]:
    node = Node(Kind.carried, detail=(role, recorder.storages.depth), sources=DEVICE_ONLY)
    return [node.add_result(tensor.dtype, tensor.shape) for tensor in like]


def _attempt(tracer: Tracer, step: Step, values: Sequence[Tensor], wanted: Sequence[bool]) -> Derived | None:
    recorder = tracer.recorder
    with torch._C.DisableTorchFunction():
        start = _placeholders(recorder, values, "start")
        given = [recorder.tensor_of(one).requires_grad_(wants) for one, wants in zip(start, wanted, strict=True)]
        bind = tracer.stand_ins.binding
        bindings = [bind(tensor) for tensor in given]
    with _Capturing(tracer, given) as capturing:
        tracer.deriving.append(capturing)
        try:
            results = step.run(given)
        finally:
            tracer.deriving.pop()
    with torch._C.DisableTorchFunction():
        results = [capturing.within(result) for result in results]
        is_intact = all(
            bind(x).shows_same(old) and not old.storage.contents.written and x.requires_grad == wants and x.grad is None
            for x, old, wants in zip(given, bindings, wanted, strict=True)
        )
        if not (is_intact and capturing.are_leaves_intact() and capturing.encloses(results)):
            return None
        read, seeds = [recorder.read(result) for result in results], _placeholders(recorder, results, "seeds")
        forward, differentiable = list(recorder.nodes), [result.requires_grad for result in results]
        pairs = [(y, recorder.tensor_of(seed)) for y, seed in zip(results, seeds, strict=True) if y.requires_grad]
        leaves = [*given, *(leaf for _, leaf in capturing.leaves.values())]
        inputs = tuple(leaf for leaf in leaves if leaf.requires_grad)
    with Functions(recorder, tracer.stand_ins) as functions:
        found = backward.gradients(pairs, inputs)
    by_leaf = {id(leaf): recorder.read(one) for leaf, one in zip(inputs, found, strict=True) if one is not None}
    later = recorder.nodes[len(forward) :]
    # Hooks and prints must see true gradients, and only a body that is written out can give them those.
    if functions.sources or any(node.op is Kind.print for node in walk(later)):
        return None
    needed = set(needed_for([*(one.node for one in by_leaf.values()), *(node for node in later if node.has_effect)]))
    captured = [(tensor, by_leaf[id(leaf)]) for tensor, leaf in capturing.leaves.values() if id(leaf) in by_leaf]
    gradients = [*(by_leaf.get(id(leaf)) for leaf in given), *(gradient for _, gradient in captured)]
    later = [node for node in later if node in needed]
    return Derived(start, forward, read, differentiable, [x for x, _ in captured], seeds, later, gradients)


def derive(tracer: Tracer, step: Step, values: Sequence[Tensor] = (), wanted: Sequence[bool] = ()) -> Derived | None:
    """`wanted` says which values need gradients. It gives None if the body does more than compute its results."""
    recording = tracer.recording
    before = recording.chip, recording.phase, len(recording.losses)
    with trying(tracer, step.body) as effects:
        try:
            derived = _attempt(tracer, step, values, wanted)
        except RuntimeError:
            # Autograd refuses a write to one of the leaves. Any other error comes again when the body is written out.
            derived = None
    if derived is None or effects.assigned or effects.written:
        return None
    stays = all(node.origin and node.origin.chip == before[0] for node in walk(derived.nodes))
    return derived if stays and before == (recording.chip, recording.phase, len(recording.losses)) else None
