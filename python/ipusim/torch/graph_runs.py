"""What the graphs of `torch.compile` have cost on the device."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

from ipusim.torch.log import logger
from ipusim.torch.measurements import Measurements

_open: list[CompiledRuns] = []


@dataclass(frozen=True)
class GraphRun:
    """One run on the device of a graph that `torch.compile` has captured."""

    kind: str
    """The pass that the graph belongs to, which is "forward" or "backward"."""
    counters: dict[str, Any]
    """The run's cycles and counts, in the form that an executor's `getPerfCounters` returns."""


class CompiledRuns:
    """A context manager that measures models compiled with `torch.compile(model, backend="ipusim")`.

    It records each graph that runs on the device, in any thread, while the block is open.
    """

    def __init__(self) -> None:
        self.runs: list[GraphRun] = []
        """The runs so far, in order."""

    def __enter__(self) -> Self:
        _open.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _open.remove(self)

    def cycleCount(self) -> int:
        """Returns the cycles of all the runs together, including their transfers to and from the host."""
        return sum(run.counters["total"] for run in self.runs)


def note(kind: str, executor: Measurements) -> None:
    logger.info("a %s graph of torch.compile took %d cycles", kind, executor.cycleCount())
    for listing in list(_open):
        listing.runs.append(GraphRun(kind, executor.getPerfCounters()))
