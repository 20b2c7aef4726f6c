"""Tracing loops and branches whose bodies may write to tensors from outside them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ipusim.torch.trace import backward
from ipusim.torch.trace.attributes import Attributes
from ipusim.torch.trace.errors import refusal, user_line
from ipusim.torch.trace.nodes import DEVICE_ONLY, Body, Kind, Node, Traced
from ipusim.torch.trace.storages import Contents, Storage
from ipusim.torch.trace.tracer import Tracer


@dataclass(frozen=True)
class Step:
    """A body of the user's, and what calls it on the loop's values. The sides of a branch are given none."""

    body: object
    run: Callable[[list[Tensor]], list[Tensor]]


@dataclass
class Effects:
    """What a body has done besides giving its results. All of it has been undone."""

    nodes: list[Node]
    written: dict[Storage, Contents]
    #: The first attribute, parameter or buffer that it assigned to.
    assigned: str | None = None


@contextmanager
def trying(tracer: Tracer, body: object) -> Iterator[Effects]:
    """Whatever is traced within it leaves the model and its tensors as they were."""
    attributes, bindings = Attributes(tracer.job.model, body), tracer.state.bindings()
    with tracer.recorder.collecting() as nodes, tracer.recorder.storages.undoing() as written:
        effects = Effects(nodes, written)
        yield effects
    moved = [
        name
        for name, new in tracer.state.bindings().items()
        if new.tensor is not bindings[name].tensor or not new.shows_same(bindings[name])
    ]
    effects.assigned = next(iter(moved + [change.path for change in attributes.changes()]), None)
    tracer.state.rebind(bindings)
    attributes.restore()


def bookmark(tracer: Tracer) -> Callable[[], None]:
    """Gives a function that undoes what a trial has told the recording."""
    recorder, recording = tracer.recorder, tracer.recording
    start = recorder.draws, recording.chip, recording.phase, list(recording.losses), list(recording.sides)
    blocks = dict(recording.blocks_seen)

    def go_back() -> None:
        recorder.draws, recording.chip, recording.phase, recording.losses[:], recording.sides[:] = start
        recording.blocks_seen = dict(blocks)

    return go_back


def _new_contents(storage: Storage, whole: Traced) -> Contents:
    return Contents(whole, storage.contents.layout, written=True)


class _Loop:
    """Finds out what a body writes to by tracing it, and traces it again with that among the loop's values."""

    def __init__(self, tracer: Tracer, step: Step, values: Sequence[Tensor], name: str) -> None:
        self.tracer, self.recorder, self.step, self.name = tracer, tracer.recorder, step, name
        self.values = [tracer.stand_ins(value) for value in values]
        self.storages: list[Storage] = []
        #: The values that the body is given themselves, as it changes them in place. It gets copies of the others.
        self.in_place: set[int] = set()

    def _attempt(self) -> Body | bool:
        """True if it has learnt something and wants another try, and False if no loop on the device can do this."""
        recorder, bind = self.recorder, self.tracer.stand_ins.binding
        copied = [index for index in range(len(self.values)) if index not in self.in_place]
        first = self.first()
        sources = DEVICE_ONLY
        for value in first:
            sources |= value.node.sources
        carried = Node(Kind.carried, detail=recorder.storages.depth, sources=sources)
        starts = iter([carried.add_result(value.dtype, value.shape) for value in first])
        own = recorder.storages.next_number
        with trying(self.tracer, self.step.body) as effects:
            given = [x if i in self.in_place else recorder.tensor_of(next(starts)) for i, x in enumerate(self.values)]
            for storage in self.storages:
                recorder.storages.set(storage, _new_contents(storage, next(starts)))
            before = [bind(tensor) for tensor in given]
            after = [bind(self.tracer.stand_ins(result)) for result in self.step.run(given)]
            results = [recorder.read(after[index].tensor) for index in copied]
        changed = {
            i for i in copied if before[i].storage.contents.written or bind(self.values[i]).storage in effects.written
        }
        if effects.assigned:
            return False
        if changed or len(effects.written) > len(self.storages):
            self.in_place |= changed
            self.storages = list(effects.written)
            return True
        # With writes about, each value must be what it was before: the same memory, or memory of its own.
        apart = {after[i].storage for i in copied if after[i].storage.number >= own}
        if self.storages and (
            len(apart) < len(copied) or not all(after[i].shows_same(before[i]) for i in self.in_place)
        ):
            return False
        results += [effects.written[storage].read(storage.contents.layout) for storage in self.storages]
        return Body(effects.nodes, results, carried)

    def first(self) -> list[Traced]:
        copied = [self.recorder.read(x) for index, x in enumerate(self.values) if index not in self.in_place]
        return copied + [storage.contents.whole for storage in self.storages]

    def body(self) -> Body | None:
        go_back = bookmark(self.tracer)
        bodies: list[Body] = []
        while len(bodies) < 2:
            go_back()
            if (outcome := self._attempt()) is False:
                go_back()
                return None
            bodies += [] if outcome is True else [outcome]
        if repr(bodies[0]) != repr(bodies[1]):
            what = f"the body of this {self.name} does something else each time that it is called"
            raise refusal(f"{what}; use a Python loop")
        return bodies[1]


def loop(tracer: Tracer, count: int | None, step: Step, values: Sequence[Tensor]) -> list[Tensor] | None:
    """None if the iterations have to be written out, as the body assigns to attributes or mixes up what is shared.

    Without a count, the loop goes on while its first value is true.
    """
    traced, recorder = _Loop(tracer, step, values, "while_loop" if count is None else "for_loop"), tracer.recorder
    if (body := traced.body()) is None:
        return None
    node = recorder.add(Node(Kind.loop, traced.first(), detail=count, bodies=[body], sources=DEVICE_ONLY))
    ends = iter([node.add_result(value.dtype, value.shape) for value in body.results])
    results = [x if index in traced.in_place else recorder.tensor_of(next(ends)) for index, x in enumerate(values)]
    for storage in traced.storages:
        recorder.storages.set(storage, _new_contents(storage, next(ends)))
    return results


def _stop_gradients_unless(taken: Tensor, results: Collection[Tensor], since: int) -> set[Any]:
    """A zero gradient into the side that is not taken may come out of it as NaN. Gives that side's nodes."""

    def masked(gradients: Sequence[Tensor | None], _: Any) -> tuple[Tensor | None, ...]:
        with torch._C.DisableTorchFunction():
            return tuple(None if one is None else torch.where(taken, one, 0) for one in gradients)

    inside = {node for node in backward.history(results, since) if not hasattr(node, "variable")}
    for node in inside:
        if any(earlier is not None and earlier not in inside for earlier, _ in node.next_functions):
            node.register_hook(masked)
    return inside


def branch(
    tracer: Tracer,
    test: Tensor,
    sides: Sequence[Step],
    check: Callable[[list[Tensor], list[Tensor]], None],
) -> list[Tensor]:
    """`sides` are the functions for true and for false. Where autograd is on, both run."""
    recorder, both = tracer.recorder, torch.is_grad_enabled()
    test = test.clone()
    traced: list[tuple[Effects, list[Tensor], list[Traced]]] = []
    for side, taken in zip(sides, (test, ~test), strict=True):
        since, followed = torch._C._autograd._get_sequence_nr(), recorder.written_with_gradient
        recorder.written_with_gradient = set()
        with trying(tracer, side.body) as effects:
            # A result may be a view of what is about to be undone.
            results = [result.clone() for result in side.run([])]
            values = [recorder.read(result) for result in results]
        if effects.assigned:
            advice = "return the value, or change a buffer in place instead"
            raise refusal(f"a body of this cond assigns to '{effects.assigned}'; {advice}")
        if recorder.written_with_gradient & effects.written.keys():
            raise refusal("a body of this cond writes to a tensor from outside, with a gradient; return the new value")
        recorder.written_with_gradient |= followed
        tracer.recording.sides.append(("{}:{}".format(*user_line()), _stop_gradients_unless(taken, results, since)))
        traced.append((effects, results, values))
    check(traced[0][1], traced[1][1])

    storages = list({**traced[0][0].written, **traced[1][0].written})
    bodies = [
        Body(
            effects.nodes,
            values + [effects.written.get(one, one.contents).read(one.contents.layout) for one in storages],
        )
        for effects, _, values in traced
    ]
    count = len(traced[0][1])
    if both:
        recorder.nodes += bodies[0].nodes + bodies[1].nodes
        results = [torch.where(test, a, b) for a, b in zip(traced[0][1], traced[1][1], strict=True)]
        pairs = zip(bodies[0].results[count:], bodies[1].results[count:], strict=True)
        wholes = [recorder.read(torch.where(test, recorder.tensor_of(a), recorder.tensor_of(b))) for a, b in pairs]
    else:
        node = recorder.add(Node(Kind.branch, [recorder.read(test)], bodies=bodies, sources=DEVICE_ONLY))
        ends = [node.add_result(value.dtype, value.shape) for value in bodies[0].results]
        results, wholes = [recorder.tensor_of(end) for end in ends[:count]], ends[count:]
    for storage, whole in zip(storages, wholes, strict=True):
        recorder.storages.set(storage, _new_contents(storage, whole))
    return results
