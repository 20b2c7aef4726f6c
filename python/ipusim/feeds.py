"""Queues around a loop on the device. docs/python.md is the manual."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from numpy.typing import ArrayLike

from ipusim import _core
from ipusim._core import ir as native
from ipusim._target import PathLike
from ipusim.errors import InputError
from ipusim.ir import Ir, Session, Tensor, constant, d2h_stream, gcg, h2d_stream, ops
from ipusim.ir.arrays import Array, as_array
from ipusim.ir.graphs import add_ops, tensors_in

__all__ = ["InfeedQueue", "OutfeedMode", "OutfeedQueue", "Program", "compile", "repeat"]

Results = Tensor | Sequence[Tensor] | None

_used_queues: ContextVar[list[InfeedQueue | OutfeedQueue] | None] = ContextVar("used queues", default=None)


def _note_use(queue: InfeedQueue | OutfeedQueue) -> None:
    used = _used_queues.get()
    if used is None:
        raise InputError(f"queue '{queue.name}' is used outside a function given to feeds.compile")
    if queue not in used:
        used.append(queue)


def _taken_apart(element: Any) -> tuple[list[str], list[Any]]:
    """The members, and what their streams' names have after the queue's."""
    if isinstance(element, Mapping):
        keys = sorted(element)
        return [f".{key}" for key in keys], [element[key] for key in keys]
    if isinstance(element, tuple | list):
        return [f"[{index}]" for index in range(len(element))], list(element)
    return [""], [element]


def _put_together(suffixes: Sequence[str], members: Sequence[Any]) -> Any:
    if suffixes[0].startswith("."):
        return {suffix[1:]: member for suffix, member in zip(suffixes, members, strict=True)}
    return tuple(members) if suffixes[0] else members[0]


class InfeedQueue:
    """Feeds arrays, or tuples or dicts of them. Of R replicas, replica r gets element i * R + r at its i-th pass."""

    def __init__(self, dataset: Iterable[Any], name: str, replication_factor: int = 1, prefetch_depth: int = 3) -> None:
        self.name = name
        self._suffixes: list[str] = []
        self._restartable = iter(dataset) is not dataset
        suffixes = self._suffixes

        def start() -> Callable[[], tuple[list[str], list[Array]] | None]:
            elements = iter(dataset)

            def take() -> tuple[list[str], list[Array]] | None:
                for element in elements:
                    names, members = _taken_apart(element.arrays() if hasattr(element, "arrays") else element)
                    suffixes[:] = suffixes or names
                    return names, [as_array(member) for member in members]
                return None

            return take

        self.handle = _core.InfeedQueue(start, name, replication_factor, prefetch_depth)

    def initialize(self) -> None:
        """Starts the data set again."""
        if not self._restartable:
            raise InputError(
                f"queue '{self.name}' cannot start again: it has an iterator, and needs a list or the like"
            )
        self.handle.initialize()

    def dequeue(self) -> Any:
        """This replica's next element, as tensors of the current graph."""
        _note_use(self)
        return _put_together(self._suffixes, add_ops(native.dequeue, gcg().handle, self.handle))


class OutfeedMode(enum.Enum):
    ALL = "all"
    LAST = "last"


class OutfeedQueue:
    """Collects what a program enqueues. With `bound` rows waiting, the device stalls until they are dequeued."""

    def __init__(
        self, name: str, replication_factor: int = 1, mode: OutfeedMode = OutfeedMode.ALL, bound: int = 0
    ) -> None:
        self.name = name
        self.handle = _core.OutfeedQueue(name, replication_factor, mode is OutfeedMode.LAST, bound)

    def enqueue(self, tensors: Tensor | Sequence[Tensor] | Mapping[str, Tensor]) -> None:
        _note_use(self)
        add_ops(native.enqueue, gcg().handle, self.handle, *_taken_apart(tensors))

    def dequeue(self) -> Any:
        """Arrays in the form that was enqueued. Any thread may call it, also during a run."""
        return _put_together(*self.handle.dequeue())


def repeat(
    n: Tensor | int,
    body: Callable[..., Results],
    inputs: Sequence[Tensor | ArrayLike] = (),
    infeed_queue: InfeedQueue | None = None,
) -> tuple[Tensor, ...]:
    """Runs `body` n times on the device, and gives the last of the values that it carries.

    After those, it gets an element of the queue: a tuple's members as arguments, and a dict's by name. It may use, and
    change in place, the tensors around it.
    """
    carried = [value if isinstance(value, Tensor) else constant(value) for value in inputs]
    graph = gcg().ir.create_empty_graph()
    graph.captured = {}
    with graph:
        arguments = [graph.add_input(value.spec) for value in carried]
        element = () if infeed_queue is None else infeed_queue.dequeue()
        if isinstance(element, dict):
            results = tensors_in(body(*arguments, **element))
        else:
            results = tensors_in(body(*arguments, *tensors_in(element)))
        if len(results) != len(carried):
            raise InputError(f"the loop carries {len(carried)} values, and its body returns {len(results)}")
        for result in results:
            graph.add_output(result)
    return ops.repeat(graph, n, *carried, *graph.captured)


class Program:
    """What `compile` gives. A call takes arrays, which every replica gets, and gives replica 0's results."""

    def __init__(self, session: Session, queues: Sequence[InfeedQueue | OutfeedQueue]) -> None:
        self.session, self.queues = session, queues
        for queue in queues:
            queue.handle.connect(session.engine)

    def __call__(self, *arguments: ArrayLike) -> tuple[Array, ...]:
        ir = self.session.ir
        inputs = [stream for stream in ir.streams if not stream.to_host]
        if len(arguments) != len(inputs):
            raise InputError(f"the program takes {len(inputs)} arguments, and was given {len(arguments)}")
        replicas = ir.replication_factor
        arrays = [as_array(argument) for argument in arguments]
        if replicas > 1:
            arrays = [array[None].repeat(replicas, axis=0) for array in arrays]
        outputs = self.session.run(dict(zip(inputs, arrays, strict=True))).values()
        return tuple(output[0, ...] if replicas > 1 else output for output in outputs)

    def close(self) -> None:
        self.session.close()


def compile(
    function: Callable[..., Results],
    inputs: Sequence[ArrayLike] = (),
    replicas: int = 1,
    config: PathLike | None = None,
    *,
    device: PathLike | Program | None = None,
    **session_options: Any,
) -> Program:
    """Compiles a function of tensors like `inputs`. With `device` as another program, the two share a device."""
    ir = Ir(replicas)
    queues: list[InfeedQueue | OutfeedQueue] = []
    token = _used_queues.set(queues)
    try:
        with ir.main_graph:
            arguments = [ops.host_load(h2d_stream(array.shape, array.dtype)) for array in map(as_array, inputs)]
            for result in tensors_in(function(*arguments)):
                ops.host_store(d2h_stream(result.shape, result.dtype), result)
    finally:
        _used_queues.reset(token)
    shared = device.session if isinstance(device, Program) else device
    return Program(Session(ir, config, device=shared, **session_options), queues)
