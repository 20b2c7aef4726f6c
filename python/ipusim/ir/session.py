"""Running an Ir."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from ipusim import _core
from ipusim._target import PathLike, Target, print_for_tile
from ipusim.costs import Costs, costs_of
from ipusim.errors import InputError
from ipusim.ir.arrays import Array, as_array, numpy_type
from ipusim.ir.graphs import Ir, RemoteBufferHandle, Stream, Tensor


class Session:
    """Compiles an `Ir`, and holds a device to run it on until the session is closed or its `with` block ends.

    - `config` is a shipped machine's name or a YAML file. The default is `$IPUSIM_CONFIG`, or else `mk2`.
    - `settings` overrides keys of that machine's configuration.
    - `device` is the socket of a device that `ipusim serve` runs, or another session whose device is to be shared. By
      default the session starts a private device.
    - `io_tiles` is the number of tiles on each chip to set aside for the transfers in `with io_tiles():` blocks.
    - `allow_independent_replicas` lets several replicas use the queues of `ipusim.feeds` in a program that has no
      collective operation, which is otherwise an error.
    - `timing_only` counts the same cycles without computing the outputs.

    Threads may share a session, and their runs take turns. Using it in a forked child raises `InputError`.
    """

    def __init__(
        self,
        ir: Ir,
        config: PathLike | None = None,
        *,
        settings: Mapping[str, object] | None = None,
        device: PathLike | Session | None = None,
        io_tiles: int = 0,
        allow_independent_replicas: bool = False,
        timing_only: bool = False,
    ) -> None:
        self.ir, self.timing_only = ir, timing_only
        shared = device if isinstance(device, Session) else None
        socket = None if isinstance(device, Session) else device
        self.target: Target = shared.target if shared else Target(config, settings or {}, socket)
        options = _core.CompileOptions()
        options.io_tiles, options.allow_independent_replicas = io_tiles, allow_independent_replicas
        self.executable = self.target.compile(ir.main_graph.handle.values, options)
        self.device: _core.Device | None = shared.device if shared else self.target.device(self.executable.chips)
        self._engine = _core.Engine(self.executable, self.device, timing_only) if self.device else None
        self._latest_counters: dict[str, int] = {}
        self._of_thread = threading.local()

    @property
    def counters(self) -> dict[str, int]:
        """The cycles (`total`, `compute`, `exchange`, `sync` and `host`) and other counts of this thread's last run.

        A thread that has made no run gets those of the session's last run. Before any run, the dict is empty.
        """
        return getattr(self._of_thread, "counters", self._latest_counters)

    @counters.setter
    def counters(self, counters: dict[str, int]) -> None:
        self._of_thread.counters = self._latest_counters = counters

    @property
    def costs(self) -> Costs:
        """The energy, power and area for the run that `counters` describes. Before any run it raises `InputError`."""
        if not self.counters:
            raise InputError("the session has not run yet")
        return costs_of(self.target.machine, self.counters)

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Gives up the device. Running the session after that raises `InputError`."""
        self._engine = self.device = None

    @property
    def engine(self) -> _core.Engine:
        """The runtime's object that runs the compiled programs. It raises `InputError` once the session is closed."""
        if (engine := self._engine) is None:
            raise InputError("the session is closed")
        return engine

    def run(
        self,
        inputs: Mapping[Stream, ArrayLike] | None = None,
        profile: PathLike = "",
        program: str = "main",
        *,
        checkpoint: PathLike = "",
        checkpoint_at: int = 0,
        restore: PathLike = "",
    ) -> dict[Stream, Array]:
        """Runs one program with an array for each of its input streams, and returns one for each output stream.

        An array has the shape of its stream's items. Before that comes an axis of transfers if the stream is used
        several times, and then an axis of replicas if there are several. A timing-only session returns no arrays, and
        needs only the inputs that decide its cycles.

        `profile` is a folder to write the run's profile to. `checkpoint` is a file to which the run is saved at its
        first synchronisation from cycle `checkpoint_at` on, and `restore` is such a file to continue from.
        """
        replicas, programs = self.ir.replication_factor, self.executable.programs
        if program not in programs:
            raise InputError(f"the Ir has no program '{program}'; it has {', '.join(programs)}")
        of_others = {name for streams in programs.values() for name in streams} - set(programs[program])
        arrays = {stream.name: self._items(stream, as_array(data)) for stream, data in (inputs or {}).items()}
        if unread := of_others & arrays.keys():
            raise InputError(f"the program '{program}' does not read stream '{min(unread)}'")
        checkpoints = _core.Checkpoints(os.fspath(checkpoint), checkpoint_at, os.fspath(restore))
        outputs, self.counters = self.engine.run(
            arrays, range(replicas), print_for_tile, os.fspath(profile), program, checkpoints
        )
        if warning := self.target.power_warning(self.counters):
            warnings.warn(warning, stacklevel=2)
        if self.timing_only:
            return {}
        results = {}
        for stream in (one for one in self.ir.streams if one.to_host and one.name not in of_others):
            array = outputs[stream.name]
            if stream.is_empty:
                array = np.empty((*array.shape, *stream.shape), numpy_type(stream.dtype))
            results[stream] = array.squeeze(tuple(axis for axis in (0, 1) if array.shape[axis] == 1))
        return results

    def _items(self, stream: Stream, array: Array) -> Array:
        if stream.to_host or stream not in self.ir.streams:
            raise InputError(f"{stream} is not an input of this Ir")
        replicas = self.ir.replication_factor
        one = (replicas, *stream.shape) if replicas > 1 else stream.shape
        if one not in (array.shape, array.shape[1:]):
            raise InputError(f"{stream} takes the shape {one}, or several of those, and was given {array.shape}")
        items = array.reshape(1 if array.shape == one else len(array), replicas, *stream.shape)
        # Items without elements are never read, and the engine would report them as left over.
        return items[:1] if stream.is_empty else items

    def get_tensor_data(self, variable: Tensor, replica: int = 0) -> Array:
        """Returns the value that a variable now has on one replica."""
        return self.engine.read_tensor(variable.name, replica)

    def write_variable_data(self, variable: Tensor, data: ArrayLike, replica: int | None = None) -> None:
        """Sets a variable to `data` on one replica, or by default on all of them."""
        self.engine.write_tensor(variable.name, as_array(data), replica)

    def read_remote(self, buffer: RemoteBufferHandle, row: int, replica: int = 0) -> Array:
        """Returns one row of one replica's remote buffer."""
        return self.engine.read_remote(buffer.name, row, replica)

    def write_remote(self, buffer: RemoteBufferHandle, row: int, data: ArrayLike, replica: int | None = None) -> None:
        """Sets one row of a remote buffer to `data` on one replica, or by default on all of them."""
        self.engine.write_remote(buffer.name, row, as_array(data), replica)
