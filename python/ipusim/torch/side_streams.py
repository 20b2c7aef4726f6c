"""The streams of a program beside its inputs and outputs: those of prints, outfeeds and CPU functions."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from ipusim import _core
from ipusim._core import Value
from ipusim.errors import InputError
from ipusim.torch.host_functions import describe
from ipusim.torch.interface import Interface
from ipusim.torch.plan import Plan
from ipusim.torch.senders import DEPTH
from ipusim.torch.tensors import tensor_type
from ipusim.torch.trace.nodes import Kind, Node, Outfeed, Traced


class SideStreams:
    """It declares them, and lists them in the interface."""

    def __init__(self, graph: _core.Graph, plan: Plan, interface: Interface) -> None:
        self._graph, self._interface = graph, interface
        #: By node: a stream for each operand, and one for each result.
        self._streams: dict[Node, tuple[list[_core.Stream], list[_core.Stream]]] = {}
        self._outfeeds: dict[str, Node] = {}
        for node in plan.of_kind(Kind.print):
            self._streams[node] = [self._outfeed(node) if isinstance(node.detail, Outfeed) else self._print(node)], []
        for node in plan.of_kind(Kind.host):
            self._declare_call(node)

    def _stream(self, name: str, like: Traced, to_host: bool, depth: int) -> _core.Stream:
        return self._graph.stream(self._interface.prefix + name, tensor_type(like.dtype, like.shape), to_host, depth)

    def _print(self, node: Node) -> _core.Stream:
        name, formatting = f"print {len(self._interface.prints)}", dataclasses.asdict(node.detail)
        self._interface.prints[name], self._interface.print_formats[name] = formatting.pop("title"), formatting
        return self._stream(name, node.args[0], True, 1)

    def _outfeed(self, node: Node) -> _core.Stream:
        """Those of one name share a stream."""
        name, value = node.detail.name, node.args[0]
        if (first := self._outfeeds.setdefault(name, node)) is node:
            self._interface.outfeeds[name] = f"outfeed {name}"
            return self._stream(f"outfeed {name}", value, True, DEPTH)
        if (first.args[0].dtype, first.args[0].shape) != (value.dtype, value.shape):
            raise InputError(f"{node.origin}: '{name}' has another shape or type at {first.origin}")
        return self._streams[first][0][0]

    def _declare_call(self, node: Node) -> None:
        start = f"CPU call {len(self._interface.host_calls)}"
        sent = {f"{start} input {index}": value for index, value in enumerate(node.operands)}
        taken = {f"{start} output {index}": value for index, value in enumerate(node.results) if value}
        types = {name: describe(value.dtype, value.shape) for name, value in taken.items()}
        self._interface.host_calls.append({"name": node.detail.name, "inputs": list(sent), "outputs": types})
        # With no depth, the tiles wait until the arguments have crossed the link, and only then do the results start.
        self._streams[node] = (
            [self._stream(name, value, True, 0) for name, value in sent.items()],
            [self._stream(name, value, False, 0) for name, value in taken.items()],
        )

    def transfer(self, node: Node, operands: Sequence[Value]) -> list[Value]:
        sent, taken = self._streams[node]
        for stream, value in zip(sent, operands, strict=True):
            self._graph.host_store(stream, value)
        return [self._graph.host_load(stream) for stream in taken]
