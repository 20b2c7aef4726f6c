"""A compiled model's device, and all that lasts there between calls."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ipusim import _core
from ipusim._target import Target
from ipusim.errors import InputError
from ipusim.ir.arrays import Array
from ipusim.torch.distributions import Distribution
from ipusim.torch.locks import ProcessLock


class DeviceState:
    """Reads and writes variables and one-row remote buffers by name, whether or not a device is attached.

    Its callers count replicas from this process's first.
    """

    def __init__(self, executable: _core.Executable, target: Target, timing_only: bool) -> None:
        self.executable, self.target, self.timing_only = executable, target, timing_only
        rank, ranks = (target.job.rank, target.job.ranks) if target.job else (0, 1)
        #: This process's, among the executable's.
        self.replicas = range(rank * executable.replicas // ranks, (rank + 1) * executable.replicas // ranks)
        self.remote = set(executable.remote_buffers)
        self.names = [*dict.fromkeys(executable.variables), *executable.remote_buffers]
        #: Those of them that can be read.
        self.with_values = set(self.names).intersection(executable.timing_inputs if timing_only else self.names)
        self.device: _core.Device | None = None
        self.engine: _core.Engine | None = None
        #: Held during a run, and while several values are read that must be of one moment.
        self.lock = ProcessLock()
        #: While detached: what differs from the executable, for each replica.
        self._parked: dict[str, Sequence[Array]] = {}

    def attach(self) -> _core.Engine:
        with self.lock:
            if self.engine is None:
                self.device = self.target.device(self.executable.chips)
                self.engine = _core.Engine(self.executable, self.device, self.timing_only)
                for name, values in self._parked.items():
                    self.write(name, values)
                self._parked = {}
            return self.engine

    @property
    def is_inherited(self) -> bool:
        """Whether the device is that of a process from which this one was forked."""
        return self.engine is not None and self.engine.inherited

    def detach(self) -> None:
        with self.lock:
            if self.engine is not None:
                self._parked = {name: self.read_all(name) for name in self.names if name in self.with_values}
            self.release()

    def release(self) -> None:
        """Gives up the device, and what it holds."""
        self.engine = self.device = None

    def read(self, name: str, replica: int = 0) -> Array:
        if self.timing_only and name not in self.with_values:
            raise InputError(f"a timing-only run gives '{name}' no value")
        if self.engine is not None:
            is_remote, number = name in self.remote, self.replicas[replica]
            return self.engine.read_remote(name, 0, number) if is_remote else self.engine.read_tensor(name, number)
        return self._parked[name][replica] if name in self._parked else self.executable.initial(name)

    def read_all(self, name: str) -> list[Array]:
        values = [self.read(name, replica) for replica in range(len(self.replicas))]
        # Equal replicas share their memory.
        return [values[0] if np.array_equal(value, values[0]) else value for value in values]

    def write(self, name: str, values: Sequence[Array]) -> None:
        """One value for all replicas, or one for each."""
        if name not in self.names or len(values) not in (1, len(self.replicas)):
            raise InputError(f"the executable has no tensor '{name}' for {len(values)} replicas")
        if name not in self.with_values:
            return
        if self.engine is None:
            self._parked[name] = [value.copy() for value in values] * (len(self.replicas) // len(values))
            return
        for replica, value in zip(self.replicas, values, strict=False):
            if name in self.remote:
                self.engine.write_remote(name, 0, value, replica if len(values) > 1 else None)
            else:
                self.engine.write_tensor(name, value, replica if len(values) > 1 else None)

    def fetch(self, name: str, distribution: Distribution | None) -> Array:
        """As the host holds it."""
        return distribution.join(self.read_all(name)) if distribution else self.read(name)

    def store(self, name: str, value: Array, distribution: Distribution | None) -> None:
        self.write(name, distribution.split(value) if distribution and name in self.with_values else [value])

    def random_names(self) -> list[str]:
        return sorted(name for name in self.names if name.startswith(_core.random_state_name))
