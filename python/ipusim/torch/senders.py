"""Sending a program's outputs and anchors to the host, as often as their modes say."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from ipusim import _core
from ipusim._core import DataType, TensorType, Value
from ipusim.ir.arrays import numpy_type
from ipusim.torch.enums import OutputMode
from ipusim.torch.interface import Output

#: How many items of a stream may be on their way.
DEPTH = 3


@contextmanager
def placed(graph: _core.Graph, chip: int, on_io_tiles: bool = False) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(_core.on_chip(graph, chip))
        if on_io_tiles:
            stack.enter_context(_core.on_io_tiles(graph))
        yield


def synthetic_item(graph: _core.Graph, stream: str, item: TensorType) -> _core.Variable:
    """It stands in for a stream. As it is a variable, the compiler neither knows its value nor leaves it unwritten."""
    return graph.variable(f"synthetic {stream}", np.zeros(item.shape, numpy_type(item.dtype.name)))


class Sender:
    """Takes a value of each micro-batch, or iteration, and sends what its mode asks for."""

    def __init__(
        self,
        graph: _core.Graph,
        name: str,
        output: Output,
        item: TensorType,
        chip: int,
        per_iteration: int,
        on_io_tiles: bool = False,
        depth: int = DEPTH,
    ) -> None:
        """`name` is the stream's in the executable. It takes `per_iteration` values in each iteration."""
        self.graph, self.output, self.chip, self.on_io_tiles = graph, output, chip, on_io_tiles
        self.stream, self.per_iteration = graph.stream(name, item, True, depth), per_iteration
        self.dtype = _core.narrowed(item.dtype)
        self.held = self.count = None
        with placed(graph, chip):
            self.synthetic = synthetic_item(graph, name, item) if output.withheld else None
            if output.mode in (OutputMode.Final, OutputMode.Sum):
                self.kept = TensorType(_core.format_of(self.dtype).computed_as, item.shape)
                self.held = self._zeroed(self.kept)
            elif output.selected and output.period > 1:
                self.count = self._zeroed(TensorType(DataType.int32, []))

    def _zeroed(self, kind: TensorType) -> _core.Variable:
        variable = self.graph.temporary(kind)
        self.graph.assign(variable, self.graph.filled(kind, 0))
        return variable

    def _send(self, value: Value, on_io_tiles: bool = False) -> list[Value]:
        with placed(self.graph, self.chip, on_io_tiles):
            if self.synthetic is None:
                self.graph.host_store(self.stream, value)
            else:
                self.graph.assign(self.synthetic, value)
        return []

    def take(self, value: Value) -> None:
        with placed(self.graph, self.chip):
            if self.held is not None:
                value = _core.cast(value, self.kept.dtype)
                is_sum = self.output.mode == OutputMode.Sum
                self.graph.assign(self.held, self.graph.read(self.held) + value if is_sum else value)
            elif self.count is not None:
                count, cycle = self.graph.read(self.count) + 1, min(self.output.period * self.per_iteration, 2**31 - 1)
                self.graph.assign(self.count, _core.select(count < cycle, count, 0))
                _core.conditional(count > cycle - self.per_iteration, lambda: self._send(value, self.on_io_tiles), list)
            else:
                self._send(value, self.on_io_tiles)

    def finish(self) -> None:
        if self.held is not None:
            with placed(self.graph, self.chip):
                self._send(_core.cast(self.graph.read(self.held), self.dtype))
