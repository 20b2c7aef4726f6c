"""An Ir, its graphs, and what they hold."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import ArrayLike

from ipusim import _core
from ipusim._core import DataType
from ipusim._core import ir as native
from ipusim._places import user_line
from ipusim.errors import InputError
from ipusim.ir.arrays import TypeLike, as_array, tensor_type

_open_graphs: ContextVar[tuple[Graph, ...]] = ContextVar("open graphs", default=())
#: These add nothing to a program, and may stand between programs.
_DECLARATIONS = (native.variable, native.constant)


def here() -> _core.Where:
    return _core.Where(*user_line())


def gcg() -> Graph:
    """Returns the current graph, which is that of the innermost `with graph:` block.

    The name is short for "get current graph". Outside any such block, it raises `InputError`.
    """
    if not _open_graphs.get():
        raise InputError("{}:{}: there is no current graph; use `with ir.main_graph:`".format(*user_line()))
    return _open_graphs.get()[-1]


def gmg() -> Graph:
    """Returns the main graph of the `Ir` that the current graph belongs to. The name is short for "get main graph"."""
    return gcg().ir.main_graph


class TensorSpec(NamedTuple):
    """A tensor's shape and element type. It can stand for a tensor in the arguments of `Ir.create_graph`."""

    shape: tuple[int, ...]
    """The extent of each axis."""
    dtype: DataType
    """The type of the elements."""


class Tensor:
    """A tensor of a graph. Operations return these, and they have values only while the program runs.

    The operators `+`, `-`, `*`, `/` and `@`, and indexing with integers and slices, add operations to the current
    graph. `+=` and the like change the tensor in place. `==` asks whether two objects are the same tensor; use
    `ops.equal` to compare elements. Using a tensor as a Python condition raises `InputError`.
    """

    # NumPy then leaves `array + tensor` to the tensor.
    __array_ufunc__ = None

    def __init__(self, graph: Graph, handle: _core.IrTensor) -> None:
        self.graph = graph
        """The graph that the tensor belongs to."""
        self.handle = handle
        self.name = handle.name
        """The tensor's name, which errors use, and by which a session finds a variable."""
        self.shape = tuple(handle.type.shape)
        """The extent of each axis."""
        self.dtype = handle.type.dtype
        """The type of the elements."""

    @property
    def spec(self) -> TensorSpec:
        """The tensor's shape and element type."""
        return TensorSpec(self.shape, self.dtype)

    @property
    def T(self) -> Tensor:
        """A new tensor with the axes in reverse order."""
        return self.transpose()

    def __repr__(self) -> str:
        return f"Tensor('{self.name}', {self.handle.type})"

    def __bool__(self) -> bool:
        raise InputError(f"{self} has no value until the program runs; use ops.conditional")

    def reshape(self, shape: Sequence[int]) -> Tensor:
        """Returns a new tensor with the same elements in another shape. One extent may be -1, and is then inferred."""
        return add_op(native.reshape, self, shape)

    def transpose(self, permutation: Sequence[int] | None = None) -> Tensor:
        """Returns a new tensor with the axes in the order of `permutation`, or by default in reverse order."""
        return add_op(native.transpose, self, permutation)

    def __getitem__(self, key: int | slice | tuple[int | slice, ...]) -> Tensor:
        keys = key if isinstance(key, tuple) else (key,)
        parts = [slice(part, part + 1 or None) if isinstance(part, int) else part for part in keys]
        if any(
            isinstance(at, int) and not -extent <= at < extent for at, extent in zip(keys, self.shape, strict=False)
        ):
            raise IndexError(f"{key} is out of range for {self}")
        bounds = [[getattr(part, name) for part in parts] for name in ("start", "stop", "step")]
        result = add_op(native.slice, self, *bounds, [])
        kept = [n for axis, n in enumerate(result.shape) if axis >= len(keys) or isinstance(keys[axis], slice)]
        return result.reshape(kept)

    def __add__(self, other: Operand) -> Tensor:
        return combine(native.add, self, other)

    def __radd__(self, other: Operand) -> Tensor:
        return combine(native.add, other, self)

    def __iadd__(self, other: Operand) -> Tensor:
        return combine(native.add_, self, other)

    def __sub__(self, other: Operand) -> Tensor:
        return combine(native.sub, self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        return combine(native.sub, other, self)

    def __isub__(self, other: Operand) -> Tensor:
        return combine(native.sub_, self, other)

    def __mul__(self, other: Operand) -> Tensor:
        return combine(native.mul, self, other)

    def __rmul__(self, other: Operand) -> Tensor:
        return combine(native.mul, other, self)

    def __imul__(self, other: Operand) -> Tensor:
        return combine(native.mul_, self, other)

    def __truediv__(self, other: Operand) -> Tensor:
        return combine(native.div, self, other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return combine(native.div, other, self)

    def __itruediv__(self, other: Operand) -> Tensor:
        return combine(native.div_, self, other)

    def __matmul__(self, other: Tensor) -> Tensor:
        return combine(native.matmul, self, other)

    def __neg__(self) -> Tensor:
        return self * -1


class TensorByRef(Tensor):
    """An annotation that marks a parameter of a subgraph as passed by reference.

    Use it on a parameter of the function that `Ir.create_graph` is given. What the subgraph changes in place then
    reaches the caller's tensor when the call or the loop ends.
    """


Operand: TypeAlias = "Tensor | ArrayLike"


@dataclass(frozen=True)
class Op:
    """An operation that has just been added to a graph, as a hook of `Graph.register_op_created_hook` sees it."""

    name: str
    """The name of the operation, such as "add"."""
    inputs: list[Tensor]
    """The tensors that the operation takes."""
    outputs: list[Tensor]
    """The tensors that the operation returns."""
    file: str
    """The file of your code that added the operation."""
    line: int
    """The line in that file."""


class Graph:
    """A sequence of operations: either the main graph of an `Ir`, or a subgraph that other graphs call.

    Within `with graph:`, new operations are added to this graph. Graphs come from `Ir.main_graph`, `Ir.create_graph`
    and `Ir.create_empty_graph`.
    """

    def __init__(self, ir: Ir, handle: _core.IrGraph, name: str) -> None:
        self.ir = ir
        """The `Ir` that the graph belongs to."""
        self.handle = handle
        self.name = name
        """The name of the graph."""
        self.inputs: list[Tensor] = []
        """The inputs of a subgraph, in the order in which a caller passes them."""
        self.outputs: list[Tensor] = []
        """The outputs of a subgraph, in the order in which a caller gets them."""
        # Of a loop's body that may use the tensors around it: the input that stands for each of those.
        self.captured: dict[Tensor, Tensor] | None = None

    def __enter__(self) -> Graph:
        _open_graphs.set((*_open_graphs.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _open_graphs.set(_open_graphs.get()[:-1])

    def register_op_created_hook(self, hook: Callable[[Op], object]) -> int:
        """Has `hook` called with each operation that is added from now on, and returns a handle for removing it."""

        def call(op: _core.IrOp) -> None:
            inputs, outputs = ([Tensor(self, handle) for handle in handles] for handles in (op.inputs, op.outputs))
            hook(Op(op.name, inputs, outputs, op.where.file, op.where.line))

        return self.handle.register_op_created_hook(call)

    def remove_op_created_hook(self, handle: int) -> None:
        """Removes the hook for which `register_op_created_hook` returned `handle`."""
        self.handle.remove_op_created_hook(handle)

    def add_input(self, spec: TensorSpec, name: str = "", by_ref: bool = False) -> Tensor:
        """Adds an input to this subgraph, and returns the tensor that stands for it.

        With `by_ref`, what the subgraph changes in place reaches the caller's tensor.
        """
        self.inputs.append(Tensor(self, self.handle.input(tensor_type(spec.dtype, spec.shape), name, by_ref, here())))
        return self.inputs[-1]

    def add_output(self, tensor: Tensor) -> None:
        """Makes `tensor` the next output of this subgraph."""
        self.handle.output(self.own(tensor).handle, here())
        self.outputs.append(tensor)

    def own(self, tensor: Tensor) -> Tensor:
        """Returns the tensor of this graph that stands for `tensor`, which is usually `tensor` itself.

        The body of a `feeds.repeat` may use the tensors around it, and gets an input by reference for each. In any
        other graph, a tensor that belongs elsewhere raises `InputError`.
        """
        if tensor.graph is self:
            return tensor
        if self.captured is None:
            raise InputError("{}:{}: '{}' belongs to another graph".format(*user_line(), tensor.name))
        if tensor not in self.captured:
            self.captured[tensor] = self.add_input(
                TensorSpec(tensor.shape, tensor.handle.meant_dtype), tensor.name, by_ref=True
            )
        return self.captured[tensor]


def add_ops(operation: Callable[..., Any], *arguments: object) -> list[Tensor]:
    """Adds a native operation to the current graph, and gives its results."""
    graph = gcg()
    if graph is graph.ir.main_graph and graph.ir.is_between_programs and operation not in _DECLARATIONS:
        what = "'main' is complete once another program has begun; add operations within `with ir.program(name):`"
        raise InputError("{}:{}: {}".format(*user_line(), what))

    def unwrap(value: object) -> object:
        if isinstance(value, list | tuple):
            return [unwrap(member) for member in value]
        return graph.own(value).handle if isinstance(value, Tensor) else value

    results = operation(*map(unwrap, arguments), here())
    return [Tensor(graph, handle) for handle in (results if isinstance(results, list) else filter(None, [results]))]


def add_op(operation: Callable[..., Any], *arguments: object) -> Tensor:
    return add_ops(operation, *arguments)[0]


def combine(operation: Callable[..., Any], a: Operand, b: Operand) -> Tensor:
    """A number or an array takes the type of the tensor beside it."""
    like = next((one.dtype for one in (a, b) if isinstance(one, Tensor)), None)
    return add_op(operation, *(one if isinstance(one, Tensor | int | float) else constant(one, like) for one in (a, b)))


class Ir:
    """The intermediate representation of what a device is to run: its graphs, streams, variables and remote buffers.

    `replication` is the number of replicas, each of which runs the same programs on its own chips and its own data. The
    operations that are added to `main_graph` make up the program "main", and `program` starts further ones.
    """

    def __init__(self, replication: int = 1) -> None:
        if not 1 <= replication <= _core.max_chips:
            raise InputError(f"the replication must be from 1 to {_core.max_chips}, not {replication}")
        self.handle = _core.Ir(replication)
        self.replication_factor = replication
        """The number of replicas."""
        self.main_graph = Graph(self, self.handle.main_graph(), "main")
        """The graph that a session runs. Add operations to it within `with ir.main_graph:`."""
        self.streams: list[Stream] = []
        """The streams to and from the host, in the order in which they were declared."""
        self._numbers = itertools.count()
        self.is_between_programs = False
        """Whether the latest `program` block has ended, so that the main graph takes only variables and constants."""
        self._open_program: str | None = None

    @contextmanager
    def program(self, name: str) -> Iterator[Graph]:
        """Opens a `with` block whose operations form another program, which `Session.run` runs by this name.

        The program before it is then complete, and these blocks cannot be nested. Programs share variables, constants,
        subgraphs, streams and remote buffers, and no other tensors.
        """
        if self._open_program is not None:
            raise InputError("{}:{}: the program '{}' is inside '{}'".format(*user_line(), name, self._open_program))
        self.handle.begin_program(name)
        self._open_program, self.is_between_programs = name, False
        try:
            with self.main_graph:
                yield self.main_graph
        finally:
            self._open_program, self.is_between_programs = None, True

    def fresh_name(self, kind: str) -> str:
        """Returns `kind` followed by a new number, as a name for something that was given none."""
        return f"{kind} {next(self._numbers)}"

    def create_empty_graph(self, name: str | None = None) -> Graph:
        """Returns a new subgraph, to be filled within `with graph:` using `subgraph_input` and `subgraph_output`."""
        name = name or self.fresh_name("graph")
        return Graph(self, self.handle.create_graph(name), name)

    def create_graph(
        self, function: Callable[..., Tensor | Sequence[Tensor] | None], *args: Any, **kwargs: Any
    ) -> Graph:
        """Calls `function` once, and returns a subgraph of the operations that it adds.

        Each argument that is a `Tensor` or a `TensorSpec`, also within a list, tuple or dict, becomes an input. Other
        arguments are passed on as they are. The tensors that the function returns become the outputs. Run the subgraph
        with `ops.call`, `ops.repeat`, `ops.while_loop` or `ops.conditional`.
        """
        graph = self.create_empty_graph(getattr(function, "__name__", None))
        signature = inspect.signature(function)
        bound = signature.bind(*args, **kwargs)

        def stand_in(name: str, value: Any) -> Any:
            if isinstance(value, Tensor | TensorSpec):
                by_ref = "TensorByRef" in str(signature.parameters[name].annotation)
                dtype = value.handle.meant_dtype if isinstance(value, Tensor) else value.dtype
                return graph.add_input(TensorSpec(value.shape, dtype), name, by_ref)
            if isinstance(value, dict):
                return {key: stand_in(name, member) for key, member in value.items()}
            return type(value)(stand_in(name, member) for member in value) if type(value) in (list, tuple) else value

        with graph:
            bound.arguments.update({name: stand_in(name, value) for name, value in bound.arguments.items()})
            for result in tensors_in(function(*bound.args, **bound.kwargs)):
                graph.add_output(result)
        return graph


def tensors_in(results: Tensor | Sequence[Tensor] | None) -> list[Tensor]:
    return [] if results is None else [results] if isinstance(results, Tensor) else list(results)


def subgraph_input(shape: Sequence[int], dtype: TypeLike, name: str | None = None, by_ref: bool = False) -> Tensor:
    """Adds an input to the current subgraph, and returns the tensor that stands for it.

    With `by_ref`, what the subgraph changes in place reaches the caller's tensor.
    """
    return gcg().add_input(TensorSpec(tuple(shape), tensor_type(dtype, shape).dtype), name or "", by_ref)


def subgraph_output(t: Tensor) -> None:
    """Makes `t` the next output of the current subgraph."""
    gcg().add_output(t)


def constant(data: ArrayLike, dtype: TypeLike | None = None, name: str | None = None) -> Tensor:
    """Returns a tensor that holds `data` and cannot be changed. By default it has the type that NumPy gives `data`."""
    return add_op(native.constant, gcg().handle, as_array(data, dtype), name or "")


def variable(data: ArrayLike, dtype: TypeLike | None = None, name: str | None = None) -> Tensor:
    """Returns a tensor that starts as `data` and keeps its value between runs.

    The host reads it with `Session.get_tensor_data`, and writes it with `Session.write_variable_data`.
    """
    graph = gmg() if gcg().captured is not None else gcg()
    with graph:
        return add_op(native.variable, graph.handle, as_array(data, dtype), name or graph.ir.fresh_name("variable"))


class Stream:
    """A channel between the host and the device, which carries items of one shape and type."""

    to_host = False
    """Whether the items go from the device to the host."""

    def __init__(self, shape: Sequence[int], dtype: TypeLike, name: str | None = None) -> None:
        ir, item = gcg().ir, tensor_type(dtype, shape)
        self.name = name or ir.fresh_name("output" if self.to_host else "input")
        self.shape, self.dtype = tuple(item.shape), item.dtype
        self.is_empty = 0 in self.shape
        if self.is_empty and self.to_host:
            # An item without elements is never sent, so one byte goes in its place, and lets the host count them.
            item = tensor_type(bool, ())
        self.handle = (ir.handle.d2h_stream if self.to_host else ir.handle.h2d_stream)(self.name, item)
        ir.streams.append(self)

    def __repr__(self) -> str:
        return f"stream '{self.name}'"


class HostToDeviceStream(Stream):
    """Declares an input of the current `Ir`: a stream of items of this shape and type from the host.

    `ops.host_load` takes the next item. The stream is the key of its data in the `inputs` of `Session.run`.
    """


class DeviceToHostStream(Stream):
    """Declares an output of the current `Ir`: a stream of items of this shape and type to the host.

    `ops.host_store` sends an item. The stream is the key of its data in the result of `Session.run`.
    """

    to_host = True

    def stand_in_for(self, empty: Tensor) -> Tensor:
        """Returns the byte that `ops.host_store` sends in place of an item without elements, so that it is counted."""
        given = tensor_type(empty.dtype, empty.shape)
        if (tuple(given.shape), given.dtype) != (self.shape, _core.narrowed(self.dtype)):
            wanted = tensor_type(self.dtype, self.shape)
            raise InputError("{}:{}: {} holds {}, but was given {}".format(*user_line(), self, wanted, given))
        return constant(False)


h2d_stream = HostToDeviceStream
"""A shorter name for `HostToDeviceStream`."""
d2h_stream = DeviceToHostStream
"""A shorter name for `DeviceToHostStream`."""


class RemoteBufferHandle:
    """Declares a remote buffer: `repeats` rows in streaming memory, the large and slow memory outside the chip.

    Each row holds a tensor of `tensor_shape` and `tensor_dtype`. If both are left out, the buffer's first use decides
    them. A program uses the rows with `ops.remote_load` and `ops.remote_store`, and the host with `Session.read_remote`
    and `Session.write_remote`.
    """

    def __init__(
        self,
        tensor_shape: Sequence[int] | None = None,
        tensor_dtype: TypeLike | None = None,
        repeats: int = 1,
        name: str | None = None,
    ) -> None:
        if (tensor_shape is None) != (tensor_dtype is None):
            raise InputError("a remote buffer needs both a shape and a type, or neither")
        row = None if tensor_shape is None or tensor_dtype is None else tensor_type(tensor_dtype, tensor_shape)
        self.name = name or gcg().ir.fresh_name("remote buffer")
        """The name of the buffer."""
        self.repeats = repeats
        """The number of rows."""
        self.handle = gcg().ir.handle.remote_buffer(self.name, row, repeats)


@contextmanager
def ipu(chip: int) -> Iterator[None]:
    """Opens a `with` block whose operations and new variables go on this chip of each replica, counting from 0."""
    with _core.on_chip(gcg().handle.values, chip):
        yield


@contextmanager
def in_sequence(ordered: bool = True) -> Iterator[None]:
    """Opens a `with` block whose operations run in the order in which they were added.

    Within such a block, `in_sequence(False)` lets the compiler reorder a group, which keeps its place as a whole.
    """
    with _core.in_sequence(gcg().handle.values, ordered):
        yield


@contextmanager
def merge_exchange() -> Iterator[None]:
    """Opens a `with` block in which independent host and remote transfers share one synchronisation of the tiles.

    The host must then not wait for an output of the block before it supplies an input of the same block.
    """
    with _core.merge_exchange(gcg().handle.values):
        yield


@contextmanager
def io_tiles() -> Iterator[None]:
    """Opens a `with` block whose transfers go through the I/O tiles, so that they overlap with computation.

    The `io_tiles` argument of `Session` says how many tiles are set aside for that.
    """
    with _core.on_io_tiles(gcg().handle.values):
        yield
