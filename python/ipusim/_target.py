"""Where a program is compiled for, and runs."""

import os
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

from ipusim import _core
from ipusim.costs import costs_of

PathLike = str | os.PathLike[str]


def _as_texts(settings: Mapping[str, object]) -> list[str]:
    return [f"{key}={value}" for key, value in settings.items()]


@dataclass
class Target:
    """A machine's name or file, with settings; or the socket of a device that `ipusim serve` runs."""

    config: PathLike | None = None
    settings: Mapping[str, object] = field(default_factory=dict)
    socket: PathLike | None = None
    #: Its ranks divide a private device's chips between them.
    job: _core.Job | None = None
    #: Values of timing keys that only the compiler sees.
    planned_settings: Mapping[str, object] = field(default_factory=dict)
    #: Of the compiler and of a private device, or 0 for all cores. A sweep gives each of its processes a share.
    threads: ClassVar[int] = 0

    @cached_property
    def machine(self) -> _core.Machine:
        if self.socket is not None:
            return self.device(1).machine
        name = self.config or os.environ.get("IPUSIM_CONFIG") or "mk2"
        return _core.Machine(os.fspath(name), _as_texts(self.settings))

    @cached_property
    def _most_picojoules_a_cycle(self) -> float:
        settings = self.machine.settings
        return settings["power.limit"] * 1e6 / settings["chip.clock"]

    def power_warning(self, counters: Mapping[str, int]) -> str | None:
        """It is asked after every run, so it is quick unless a chip has drawn more than its limit."""
        is_within = counters["chip_picojoules"] <= self._most_picojoules_a_cycle * counters["total"]
        return None if is_within else costs_of(self.machine, counters).power_warning

    def device(self, chips: int) -> _core.Device:
        if self.socket is not None:
            return _core.Device.connect(os.fspath(self.socket))
        return _core.Device.open(self.machine, chips, self.job, self.threads)

    def compile(self, graph: _core.Graph, options: _core.CompileOptions, quiet: bool = False) -> _core.Executable:
        """After a second, it shows its progress on a terminal."""
        started, shown = time.monotonic(), False

        def show(done: float) -> None:
            nonlocal shown
            if not quiet and time.monotonic() > started + 1 and sys.stderr.isatty():
                shown = True
                print(f"\rcompiling {done:4.0%}", end="", file=sys.stderr, flush=True)

        options.threads = self.threads
        try:
            return _core.compile(graph, self.machine.planned_for(_as_texts(self.planned_settings)), options, show)
        finally:
            if shown:
                print("\r\033[K", end="", file=sys.stderr, flush=True)


def print_for_tile(text: str) -> None:
    print(text, end="")
