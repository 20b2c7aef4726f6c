"""Taking batches from a worker process, through a ring in shared memory."""

from __future__ import annotations

import mmap
import multiprocessing
import multiprocessing.reduction
import multiprocessing.util
import os
import pickle
from collections.abc import Iterable, Iterator, Sized
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, Self

import torch

from ipusim.errors import Error, InputError
from ipusim.torch import accessor_worker
from ipusim.torch.enums import SharingStrategy

_START_METHODS = {SharingStrategy.Fork: "fork", SharingStrategy.ForkServer: "forkserver"}


def _end(process: BaseProcess, connection: Connection) -> None:
    """Asked to, the worker first ends any workers of its own."""
    process.terminate()
    process.join(5)
    process.kill()
    process.join()
    connection.close()


class AsynchronousDataAccessor:
    """Iterates over `dataset` in a worker process, so that loading overlaps with the use of earlier batches.

    Batches arrive in a ring of `buffer_size` slots in shared memory, so each is valid only until the next is taken. If
    the worker fails or dies, the iteration raises `Error`.

    - `load_indefinitely` lets the worker start on the next epoch before you ask for it.
    - `early_preload` starts the worker and the first epoch at once, rather than at the first iteration.
    - `sharing_strategy` says how the worker is started.
    - `rebatched_size` regroups the data set's batches into batches of this many samples.
    - `miss_sleep_time_in_ms` has no effect, as neither process polls.
    """

    def __init__(
        self,
        dataset: Iterable[Any],
        buffer_size: int = 3,
        miss_sleep_time_in_ms: float = 0.1,
        load_indefinitely: bool = True,
        early_preload: bool = False,
        sharing_strategy: SharingStrategy = SharingStrategy.ForkServer,
        rebatched_size: int | None = None,
    ) -> None:
        if buffer_size < 1 or (rebatched_size is not None and rebatched_size < 1):
            raise InputError("buffer_size and rebatched_size must be at least 1")
        self._dataset, self._rebatched_size = dataset, rebatched_size
        self._settings = accessor_worker.Settings(buffer_size, load_indefinitely, early_preload, rebatched_size)
        self._context: Any = multiprocessing.get_context(_START_METHODS.get(sharing_strategy, "spawn"))
        self._stop: multiprocessing.util.Finalize | None = None
        if early_preload:
            self._start()

    def _start(self) -> None:
        self._connection, theirs = self._context.Pipe()
        seed = int(torch.randint(2**62, ()))
        self._process = self._context.Process(
            target=accessor_worker.run, args=(self._dataset, self._settings, theirs, seed)
        )
        try:
            self._process.start()
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise InputError(f"the data set cannot be pickled ({error}); use SharingStrategy.Fork") from error
        theirs.close()
        # This runs when the accessor is collected, and at exit before Python waits for its children.
        self._stop = multiprocessing.util.Finalize(self, _end, (self._process, self._connection), exitpriority=1)
        self._slots: dict[int, mmap.mmap] = {}
        self._held: int | None = None
        self._epoch, self._ended = -1, True

    def terminate(self) -> None:
        """Ends the worker process. A later iteration starts another."""
        if self._stop is not None:
            self._stop()
            self._stop = None

    def __len__(self) -> int:
        if self._rebatched_size is not None or not isinstance(self._dataset, Sized):
            raise TypeError("the number of batches is not known")
        return len(self._dataset)

    def __iter__(self) -> Self:
        if self._stop is None:
            self._start()
        self._epoch, self._ended = self._epoch + 1, False
        self._send("epoch", self._epoch)
        return self

    def __next__(self) -> Any:
        if self._stop is None or self._epoch < 0:
            iter(self)
        while not self._ended:
            if self._held is not None:
                self._send("free", self._held)
            epoch, self._held, content = self._receive()
            if epoch != self._epoch:
                continue
            if self._held is not None:
                return accessor_worker.unpack(content, self._slots[self._held])
            self._ended = True
        raise StopIteration

    def _send(self, *message: object) -> None:
        try:
            self._connection.send(message)
        except OSError:
            # It has gone. Whatever it said before is still to be received.
            return

    def _receive(self) -> tuple[int, int | None, Any]:
        try:
            # Its own workers may outlive it, and hold its ends of both pipes open.
            while not wait([self._connection], 0.2):
                if not self._process.is_alive() and not self._connection.poll():
                    raise EOFError
            kind, epoch, slot, content = self._connection.recv()
            if kind == "slot":
                descriptor = multiprocessing.reduction.recv_handle(self._connection)
                self._slots[slot] = mmap.mmap(descriptor, 0)
                os.close(descriptor)
                return self._receive()
        except (EOFError, OSError) as error:
            self._process.join(1)
            status = self._process.exitcode
            self.terminate()
            how = f"was killed by signal {-status}" if status and status < 0 else f"ended with status {status}"
            raise Error(f"the data accessor's worker {how}") from error
        if kind == "error":
            self.terminate()
            raise Error(f"the data accessor's worker failed:\n{content}")
        return epoch, slot, content


class Epoch(Iterator[Any]):
    """One pass over an accessor, which `iter` does not start again."""

    def __init__(self, accessor: AsynchronousDataAccessor) -> None:
        self._accessor = iter(accessor)

    def __next__(self) -> Any:
        return next(self._accessor)
