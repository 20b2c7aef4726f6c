"""Where a program is compiled for, and runs."""

import os
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ipusim import _core

PathLike = str | os.PathLike[str]


@dataclass
class Target:
    """A machine's name or file, with settings; or the socket of a device that `ipusim serve` runs."""

    config: PathLike | None = None
    settings: Mapping[str, object] = field(default_factory=dict)
    socket: PathLike | None = None
    #: Its ranks divide a private device's chips between them.
    job: _core.Job | None = None

    @cached_property
    def machine(self) -> _core.Machine:
        if self.socket is not None:
            return self.device(1).machine
        name = self.config or os.environ.get("IPUSIM_CONFIG") or "mk2"
        return _core.Machine(os.fspath(name), [f"{key}={value}" for key, value in self.settings.items()])

    def device(self, chips: int) -> _core.Device:
        if self.socket is not None:
            return _core.Device.connect(os.fspath(self.socket))
        return _core.Device.open(self.machine, chips, self.job)

    def compile(self, graph: _core.Graph, options: _core.CompileOptions, quiet: bool = False) -> _core.Executable:
        """After a second, it shows its progress on a terminal."""
        started, shown = time.monotonic(), False

        def show(done: float) -> None:
            nonlocal shown
            if not quiet and time.monotonic() > started + 1 and sys.stderr.isatty():
                shown = True
                print(f"\rcompiling {done:4.0%}", end="", file=sys.stderr, flush=True)

        try:
            return _core.compile(graph, self.machine, options, show)
        finally:
            if shown:
                print("\r\033[K", end="", file=sys.stderr, flush=True)


def print_for_tile(text: str) -> None:
    print(text, end="")
