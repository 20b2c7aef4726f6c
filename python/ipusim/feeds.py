"""Queues that feed data to a loop on the device, and collect its results while it runs.

Write a function that calls `repeat` with an `InfeedQueue`, and pass it to `compile`. docs/python.md is the manual.
"""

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
    """Feeds the elements of a data set to the device. An element is an array, or a tuple or dict of arrays.

    `replication_factor` must be the program's number of replicas. With R replicas, replica r gets element `i * R + r`
    at its i-th dequeue. The position in the data set carries over from one run to the next.

    The queue reads `prefetch_depth` elements ahead of the device. Use 0 if an element depends on the device's output.
    """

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
        """Starts the data set again from its beginning. It raises `InputError` if the data set is an iterator."""
        if not self._restartable:
            raise InputError(
                f"queue '{self.name}' cannot start again: it has an iterator, and needs a list or the like"
            )
        self.handle.initialize()

    def dequeue(self) -> Any:
        """Adds an operation that takes this replica's next element, and returns tensors in that element's form.

        It may be called only within a function that is given to `compile`.
        """
        _note_use(self)
        return _put_together(self._suffixes, add_ops(native.dequeue, gcg().handle, self.handle))


class OutfeedMode(enum.Enum):
    """Says how much of what the device enqueues an `OutfeedQueue` keeps."""

    ALL = "all"
    """The queue keeps every row until it is dequeued."""
    LAST = "last"
    """The queue keeps only the latest row."""


class OutfeedQueue:
    """Collects tensors that a program sends to the host. Each `enqueue` that the device executes adds one row.

    `replication_factor` must be the program's number of replicas, and a program can have only one outfeed queue. If
    `bound` is not 0, the device stalls while that many rows are waiting to be dequeued.
    """

    def __init__(
        self, name: str, replication_factor: int = 1, mode: OutfeedMode = OutfeedMode.ALL, bound: int = 0
    ) -> None:
        self.name = name
        self.handle = _core.OutfeedQueue(name, replication_factor, mode is OutfeedMode.LAST, bound)

    def enqueue(self, tensors: Tensor | Sequence[Tensor] | Mapping[str, Tensor]) -> None:
        """Adds an operation that sends a tensor, or a tuple or dict of tensors, to the queue.

        It may be called only within a function that is given to `compile`.
        """
        _note_use(self)
        add_ops(native.enqueue, gcg().handle, self.handle, *_taken_apart(tensors))

    def dequeue(self) -> Any:
        """Returns what the device has sent, as an array or as a tuple or dict of arrays like the one enqueued.

        With `OutfeedMode.ALL`, each array has a leading axis of the rows since the last call, which may be none. With
        `OutfeedMode.LAST` it has no such axis, and an empty queue is an error. If there are several replicas, an axis
        of replicas comes before the tensor's own axes. Any thread may call this, even during a run.
        """
        return _put_together(*self.handle.dequeue())


def repeat(
    n: Tensor | int,
    body: Callable[..., Results],
    inputs: Sequence[Tensor | ArrayLike] = (),
    infeed_queue: InfeedQueue | None = None,
) -> tuple[Tensor, ...]:
    """Runs `body` `n` times as a loop on the device, and returns the results of the last iteration.

    `body` takes `inputs` in the first iteration, and after that its own results, so it must return as many tensors as
    `inputs` has. With an `infeed_queue`, it also takes the queue's next element: a tuple's members as further
    arguments, and a dict's as keyword arguments. It may use the tensors around it, and change them in place.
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
    """A function that `compile` has compiled for the device.

    Call it with an array for each of the function's parameters. Every replica gets the same arrays, and the call
    returns a tuple of replica 0's results.
    """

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
        """Closes the program's session, which gives up the device."""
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
    """Compiles `function`, which takes tensors of `ipusim.ir` and returns any, and connects the queues that it uses.

    `inputs` has an example of each argument, of which only the shape and type matter. `replicas` is the number of
    copies of the program that run side by side. `config`, `device` and any other keywords are those of
    `ipusim.ir.Session`, except that `device` names another `Program`, rather than a session, to share a device with.
    """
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
