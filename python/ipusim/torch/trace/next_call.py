"""Every call runs the first one's program. These checks trace a second call, to see whether that would be right."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from torch import Tensor

from ipusim.errors import InputError
from ipusim.torch.trace.attributes import Attributes, Change
from ipusim.torch.trace.errors import USE_A_BUFFER, refusal
from ipusim.torch.trace.nodes import DEVICE_ONLY, Traced, arguments_of, walk

if TYPE_CHECKING:
    from ipusim.torch.trace.tracer import Trace, Tracer


@contextmanager
def _undoing_changes(tracer: Tracer) -> Iterator[Attributes]:
    attributes = Attributes(tracer.job.model)
    try:
        yield attributes
    finally:
        attributes.restore()


def _values_in(tracer: Tracer, attribute: Any) -> list[Traced]:
    storages = tracer.recorder.storages
    return [storages.read(x) for x in arguments_of(Tensor, attribute) if not x.is_sparse and storages.find(x)]


def check_repeats(tracer: Tracer, first: Trace, changes: Sequence[Change]) -> None:
    """The model has changed Python state. That is harmless if its next call would do the same again."""
    storages, numbers = tracer.recorder.storages, range(len(tracer.job.inputs))
    inputs = sum(first.placeholders[index].node.sources for index in numbers)
    changing = {*first.changed_state, *first.gradients}
    passing = sum(first.placeholders[name].node.sources for name in changing) | inputs | DEVICE_ONLY
    names = ", ".join(f"'{change.path}'" for change in changes[:3])
    left = {change.path: _values_in(tracer, change.new) for change in changes}

    def check_lasts(value: Traced) -> None:
        if value.node.sources & passing:
            raise refusal(f"the model uses a tensor that its previous call left in {names}; {USE_A_BUFFER}")

    with _undoing_changes(tracer) as between:
        storages.earlier_call = storages.next_number, check_lasts
        second = tracer.call(tracer.state)
        storages.earlier_call = None
        again = between.changes()
        twice = [change for change in (*changes, *again) if change.path in left]
        drifting = any(repr(_values_in(tracer, change.new)) != repr(left[change.path]) for change in twice)
    if second.identity != first.identity or drifting:
        known = {node.digest for node in walk(first.nodes)}
        place = next((f"{node.origin}: " for node in walk(second.nodes) if node.digest not in known), "")
        raise InputError(f"{place}the model changes {names}, and its next call would differ; {USE_A_BUFFER}")
    lost = [path for path, values in left.items() if any(value.node.sources & inputs for value in values)]
    lost += [change.path for change in again if type(change.new) in (int, float)]
    if lost:
        first.warnings.append(f"calls on the device do not update '{lost[0]}'; {USE_A_BUFFER}")


def check_history_ends(tracer: Tracer, first: Trace, tracked: Mapping[str, Tensor]) -> None:
    """These buffers have a gradient function after a call. On the host, the next backward pass may go on into it."""
    reached: list[str] = []

    def link() -> None:
        for name, old in tracked.items():
            bridge: Any = old.sum() * 0
            bridge.register_hook(lambda _, name=name: reached.append(name))
            buffer = tracer.stand_ins.tensors[name]
            buffer.copy_(buffer + bridge)

    problem = "keeps the gradient function of the call that changed it, and the next call's loss uses it"
    try:
        with _undoing_changes(tracer):
            tracer.call(tracer.state, link)
    except RuntimeError:
        # PyTorch refuses to go through a graph twice, so the host has no gradient to differ from.
        first.warnings += [f"'{name}' {problem}; the device detaches it" for name in reached[:1]]
        return
    if reached:
        raise tracer.state.refusal(f"'{reached[0]}' {problem}; detach it")
