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
    """The current graph: that of the innermost `with graph`."""
    if not _open_graphs.get():
        raise InputError("{}:{}: there is no current graph; use `with ir.main_graph:`".format(*user_line()))
    return _open_graphs.get()[-1]


def gmg() -> Graph:
    """The current Ir's main graph."""
    return gcg().ir.main_graph


class TensorSpec(NamedTuple):
    shape: tuple[int, ...]
    dtype: DataType


class Tensor:
    """Elements that in-place operations may change. `==` asks whether two are the same tensor."""

    # NumPy then leaves `array + tensor` to the tensor.
    __array_ufunc__ = None

    def __init__(self, graph: Graph, handle: _core.IrTensor) -> None:
        self.graph = graph
        self.handle = handle
        self.name = handle.name
        self.shape = tuple(handle.type.shape)
        self.dtype = handle.type.dtype

    @property
    def spec(self) -> TensorSpec:
        return TensorSpec(self.shape, self.dtype)

    @property
    def T(self) -> Tensor:
        return self.transpose()

    def __repr__(self) -> str:
        return f"Tensor('{self.name}', {self.handle.type})"

    def __bool__(self) -> bool:
        raise InputError(f"{self} has no value until the program runs; use ops.conditional")

    def reshape(self, shape: Sequence[int]) -> Tensor:
        return add_op(native.reshape, self, shape)

    def transpose(self, permutation: Sequence[int] | None = None) -> Tensor:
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
    """As the annotation of a parameter of `Ir.create_graph`'s function: changes to it reach the caller's tensor."""


Operand: TypeAlias = "Tensor | ArrayLike"


@dataclass(frozen=True)
class Op:
    """An operation that has just been added."""

    name: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    file: str
    line: int


class Graph:
    """Within `with graph:`, operations go here."""

    def __init__(self, ir: Ir, handle: _core.IrGraph, name: str) -> None:
        self.ir = ir
        self.handle = handle
        self.name = name
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []
        # Of a loop's body that may use the tensors around it: the input that stands for each of those.
        self.captured: dict[Tensor, Tensor] | None = None

    def __enter__(self) -> Graph:
        _open_graphs.set((*_open_graphs.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _open_graphs.set(_open_graphs.get()[:-1])

    def register_op_created_hook(self, hook: Callable[[Op], object]) -> int:
        def call(op: _core.IrOp) -> None:
            inputs, outputs = ([Tensor(self, handle) for handle in handles] for handles in (op.inputs, op.outputs))
            hook(Op(op.name, inputs, outputs, op.where.file, op.where.line))

        return self.handle.register_op_created_hook(call)

    def remove_op_created_hook(self, handle: int) -> None:
        self.handle.remove_op_created_hook(handle)

    def add_input(self, spec: TensorSpec, name: str = "", by_ref: bool = False) -> Tensor:
        self.inputs.append(Tensor(self, self.handle.input(tensor_type(spec.dtype, spec.shape), name, by_ref, here())))
        return self.inputs[-1]

    def add_output(self, tensor: Tensor) -> None:
        self.handle.output(self.own(tensor).handle, here())
        self.outputs.append(tensor)

    def own(self, tensor: Tensor) -> Tensor:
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
    """Programs for each of `replication` replicas. What is added to the main graph is the program "main"."""

    def __init__(self, replication: int = 1) -> None:
        if not 1 <= replication <= _core.max_chips:
            raise InputError(f"the replication must be from 1 to {_core.max_chips}, not {replication}")
        self.handle = _core.Ir(replication)
        self.replication_factor = replication
        self.main_graph = Graph(self, self.handle.main_graph(), "main")
        self.streams: list[Stream] = []
        self._numbers = itertools.count()
        #: Whether the block of the latest program has ended.
        self.is_between_programs = False
        self._open_program: str | None = None

    @contextmanager
    def program(self, name: str) -> Iterator[Graph]:
        """Its operations are another program, which `Session.run` runs by this name. That completes the one before.

        Programs share variables, constants, subgraphs, streams and remote buffers, and no other tensors.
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
        return f"{kind} {next(self._numbers)}"

    def create_empty_graph(self, name: str | None = None) -> Graph:
        name = name or self.fresh_name("graph")
        return Graph(self, self.handle.create_graph(name), name)

    def create_graph(
        self, function: Callable[..., Tensor | Sequence[Tensor] | None], *args: Any, **kwargs: Any
    ) -> Graph:
        """A subgraph of what `function` does. Each argument that is a tensor or a TensorSpec becomes an input."""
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
    return gcg().add_input(TensorSpec(tuple(shape), tensor_type(dtype, shape).dtype), name or "", by_ref)


def subgraph_output(t: Tensor) -> None:
    gcg().add_output(t)


def constant(data: ArrayLike, dtype: TypeLike | None = None, name: str | None = None) -> Tensor:
    return add_op(native.constant, gcg().handle, as_array(data, dtype), name or "")


def variable(data: ArrayLike, dtype: TypeLike | None = None, name: str | None = None) -> Tensor:
    """It keeps its value between runs, and a Session reads and writes it."""
    graph = gmg() if gcg().captured is not None else gcg()
    with graph:
        return add_op(native.variable, graph.handle, as_array(data, dtype), name or graph.ir.fresh_name("variable"))


class Stream:
    to_host = False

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
    pass


class DeviceToHostStream(Stream):
    to_host = True

    def stand_in_for(self, empty: Tensor) -> Tensor:
        """The byte that an empty stream carries in place of each item."""
        given = tensor_type(empty.dtype, empty.shape)
        if (tuple(given.shape), given.dtype) != (self.shape, _core.narrowed(self.dtype)):
            wanted = tensor_type(self.dtype, self.shape)
            raise InputError("{}:{}: {} holds {}, but was given {}".format(*user_line(), self, wanted, given))
        return constant(False)


h2d_stream = HostToDeviceStream
d2h_stream = DeviceToHostStream


class RemoteBufferHandle:
    """Rows in streaming memory. The shape and the type may both stay open until the first use."""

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
        self.repeats = repeats
        self.handle = gcg().ir.handle.remote_buffer(self.name, row, repeats)


@contextmanager
def ipu(chip: int) -> Iterator[None]:
    """Operations and new variables go on this chip of the replica."""
    with _core.on_chip(gcg().handle.values, chip):
        yield


@contextmanager
def in_sequence(ordered: bool = True) -> Iterator[None]:
    with _core.in_sequence(gcg().handle.values, ordered):
        yield


@contextmanager
def merge_exchange() -> Iterator[None]:
    with _core.merge_exchange(gcg().handle.values):
        yield


@contextmanager
def io_tiles() -> Iterator[None]:
    """Transfers go through the tiles that the Session's `io_tiles` sets aside."""
    with _core.on_io_tiles(gcg().handle.values):
        yield
