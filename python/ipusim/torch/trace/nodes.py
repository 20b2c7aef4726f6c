"""The operations of a trace, and their values."""

from __future__ import annotations

import enum
import hashlib
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._ops import OpOverload

from ipusim.torch.trace.geometry import Geometry

#: The bit of `Node.sources` for what the host cannot work out even from constants, such as a random draw.
DEVICE_ONLY = 1


class Kind(enum.Enum):
    """The operations that are not ATen's. Each comment gives the node's arguments, and then its detail."""

    #: None; the name of a weight or buffer, the number of an input, or LOSS_SCALE.
    placeholder = enum.auto()
    #: None; a tensor on the host.
    constant = enum.auto()
    #: None; none.
    zeros = enum.auto()
    #: A storage's value; the geometry that it has there, and the geometry to read.
    view = enum.auto()
    #: A storage's value and a part for it; their two geometries.
    replace = enum.auto()
    #: A value to cast, and to reshape or broadcast, to the result's type; none.
    convert = enum.auto()
    #: A value that recomputation keeps; none.
    checkpoint = enum.auto()
    #: A value that goes to the host; a Printing or an Outfeed.
    print = enum.auto()
    #: The inputs of a function that the host runs; a HostFunction.
    host = enum.auto()
    #: One bool; what is wrong if it is true, which stops the run.
    check = enum.auto()
    #: The inputs of a custom_op; a Vertex.
    vertex = enum.auto()
    #: None; how deeply its loop is nested. Its results are the loop's values at the start of an iteration.
    carried = enum.auto()
    #: The first values; the count, or None to go on while the first value is true. It has one body.
    loop = enum.auto()
    #: The condition; none. It has a body for true and a body for false.
    branch = enum.auto()
    #: Any; what the device cannot do, if the origin does not say. It is an error only if its result is needed.
    missing = enum.auto()


#: These take no step on the device and have no place in a list of nodes. They are lowered when they are first used.
FLOATING = frozenset({Kind.placeholder, Kind.constant, Kind.zeros, Kind.view, Kind.carried})
LOSS_SCALE = None


@dataclass(frozen=True)
class Origin:
    """Where a node comes from. In the backward pass, that is the forward operation whose gradient it belongs to."""

    operation: str
    file: str
    line: int
    scope: str = ""
    #: None if it is to run where its operands are.
    chip: int | None = None
    in_backward: bool = False
    #: The path of the module that ran it.
    module: str = ""
    phase: int = 0
    #: The name of the type of its partial sums, if that is not the options'.
    partials: str = ""
    #: Convolutions that have the same object here may run as one.
    companions: object = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.operation}{' in the backward pass' if self.in_backward else ''}"


@dataclass(frozen=True)
class Vertex:
    file: str
    name: str
    #: By name.
    attributes: tuple[tuple[str, float], ...]
    parts: int


@dataclass(frozen=True)
class HostFunction:
    name: str
    function: Callable[..., Any]


@dataclass(frozen=True)
class Outfeed:
    name: str


@dataclass(eq=False, slots=True, repr=False)
class Traced:
    """One result of a node."""

    node: Node
    index: int
    dtype: torch.dtype
    shape: tuple[int, ...]

    def __repr__(self) -> str:
        """Values that are computed alike from the same placeholders have the same text, in any trace."""
        return f"{self.node.digest}.{self.index}"

    @property
    def is_constant(self) -> bool:
        return self.node.sources == 0


@dataclass
class Body:
    """What a loop or one side of a branch runs."""

    nodes: list[Node]
    results: list[Traced]
    carried: Node | None = None

    def __repr__(self) -> str:
        return repr((self.results, [node.digest for node in self.nodes if node.has_effect]))


def map_arguments(function: Callable[[Any], Any], kind: type, value: Any) -> Any:
    """Replaces the objects of one type in an operation's arguments or results."""
    if isinstance(value, kind):
        return function(value)
    if type(value) in (tuple, list):
        return type(value)([map_arguments(function, kind, member) for member in value])
    if type(value) is dict:
        return {key: map_arguments(function, kind, member) for key, member in value.items()}
    return value


def arguments_of(kind: type, value: Any) -> list[Any]:
    found: list[Any] = []
    map_arguments(found.append, kind, value)
    return found


def listed(results: Any) -> list[Any]:
    """An operation's results, whether it has one, several or a list of them."""
    return [leaf for one in results for leaf in listed(one)] if isinstance(results, tuple | list) else [results]


@dataclass(eq=False, slots=True, repr=False)
class Node:
    op: OpOverload | Kind
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    detail: Any = None
    origin: Origin | None = None
    bodies: Sequence[Body] = ()
    #: A bit for each placeholder that it depends on, and DEVICE_ONLY.
    sources: int = 0
    #: Stands for the detail in the digest, if that has no exact text of its own.
    key: object = None
    results: list[Traced | None] = field(default_factory=list)
    operands: list[Traced] = field(init=False)
    digest: str = field(init=False)

    def __post_init__(self) -> None:
        self.operands = arguments_of(Traced, (tuple(self.args), self.kwargs))
        for value in [*self.operands, *(result for body in self.bodies for result in body.results)]:
            self.sources |= value.node.sources
        text = repr((str(self.op), self.args, self.kwargs, self.detail if self.key is None else self.key, self.bodies))
        self.digest = hashlib.blake2b(text.encode(), digest_size=12).hexdigest()

    def add_result(self, dtype: torch.dtype, shape: Sequence[int]) -> Traced:
        self.results.append(value := Traced(self, len(self.results), dtype, tuple(shape)))
        return value

    @property
    def has_effect(self) -> bool:
        return self.op in (Kind.print, Kind.check, Kind.host) or any(
            node.has_effect for body in self.bodies for node in body.nodes
        )


def zeros(dtype: torch.dtype, shape: Sequence[int]) -> Traced:
    return Node(Kind.zeros, key=(dtype, tuple(shape))).add_result(dtype, shape)


def view(whole: Traced, layout: Geometry, geometry: Geometry) -> Traced:
    return Node(Kind.view, [whole], detail=(layout, geometry)).add_result(whole.dtype, geometry.shape)


def walk(nodes: Iterable[Node]) -> Iterator[Node]:
    """The nodes in their order, each followed by those of its bodies."""
    for node in nodes:
        yield node
        for body in node.bodies:
            yield from walk(body.nodes)


def under_views(value: Traced) -> Traced:
    while value.node.op is Kind.view:
        value = value.node.operands[0]
    return value


def values_read(nodes: Iterable[Node]) -> list[Traced]:
    """What the nodes and their bodies read, under any views, each once."""
    read = [
        value
        for node in walk(nodes)
        for value in (*node.operands, *(result for body in node.bodies for result in body.results))
    ]
    return list(dict.fromkeys(map(under_views, read)))


def needed_for(roots: Iterable[Node], known: Container[Node] = ()) -> list[Node]:
    """The roots and all that they depend on, each after its operands. It does not look past the known nodes."""
    found: dict[Node, None] = {}
    entered: set[Node] = set()
    waiting = list(roots)[::-1]
    while waiting:
        if (node := waiting[-1]) in entered:
            found[waiting.pop()] = None
            continue
        entered.add(node)
        earlier = [value.node for value in node.operands]
        for body in node.bodies:
            earlier += [value.node for value in body.results] + [inner for inner in body.nodes if inner.has_effect]
        waiting += [one for one in reversed(earlier) if one not in entered and one not in known]
    return list(found)
