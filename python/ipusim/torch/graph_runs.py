"""What the graphs of `torch.compile` have cost on the device."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

from ipusim.torch.log import logger
from ipusim.torch.measurements import Measurements

_open: list[CompiledRuns] = []


@dataclass(frozen=True)
class GraphRun:
    #: "forward" or "backward".
    kind: str
    #: As an executor's `getPerfCounters` gives them.
    counters: dict[str, Any]


class CompiledRuns:
    """Within its `with` block, it lists each run of a graph of the backend "ipusim", in any thread."""

    def __init__(self) -> None:
        self.runs: list[GraphRun] = []

    def __enter__(self) -> Self:
        _open.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _open.remove(self)

    def cycleCount(self) -> int:
        """Of all the runs together, with their host transfers."""
        return sum(run.counters["total"] for run in self.runs)


def note(kind: str, executor: Measurements) -> None:
    logger.info("a %s graph of torch.compile took %d cycles", kind, executor.cycleCount())
    for listing in list(_open):
        listing.runs.append(GraphRun(kind, executor.getPerfCounters()))
