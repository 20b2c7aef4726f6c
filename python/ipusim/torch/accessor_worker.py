"""The process behind an AsynchronousDataAccessor.

It is told ("epoch", number) and ("free", slot). It says (kind, epoch, slot, content): a "batch", which without a slot
ends the epoch; a new "slot", whose descriptor follows; or an "error".
"""

from __future__ import annotations

import contextlib
import ctypes
import io
import mmap
import multiprocessing.connection
import multiprocessing.reduction
import os
import pickle
import random
import signal
import sys
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ipusim.errors import InputError
from ipusim.torch.structure import flatten

_CLOSE_ON_EXEC = 1
_ALIGNMENT = 64


@dataclass
class Settings:
    slots: int
    indefinitely: bool
    early: bool
    rebatched_size: int | None


class _Packer(pickle.Pickler):
    """Leaves the tensors out, and notes where in a slot each will be."""

    def __init__(self, batch: object) -> None:
        self.file = io.BytesIO()
        super().__init__(self.file)
        self.tensors: list[tuple[int, Tensor]] = []
        self.size = 0
        self.dump(batch)

    def persistent_id(self, value: Any) -> Any:
        if not isinstance(value, Tensor) or value.numel() == 0:
            return None
        self.tensors.append((offset := self.size, value))
        self.size += -(-value.nbytes // _ALIGNMENT) * _ALIGNMENT
        return offset, value.dtype, value.shape


def _view(memory: mmap.mmap, offset: int, dtype: torch.dtype, shape: torch.Size) -> Tensor:
    return torch.frombuffer(memory, dtype=dtype, count=shape.numel(), offset=offset).view(shape)


def unpack(content: bytes, memory: mmap.mmap) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, place: Any) -> Tensor:
            return _view(memory, *place)

    return Unpacker(io.BytesIO(content)).load()


def _rebatched(batches: Iterable[Any], size: int) -> Iterator[Any]:
    held: list[Tensor] = []
    for batch in batches:
        tensors: list[Tensor] = []
        form = flatten(batch, tensors)
        if not tensors or any(tensor.dim() == 0 or len(tensor) != len(tensors[0]) for tensor in tensors):
            raise InputError("to be rebatched, a batch needs tensors that are equally long along axis 0")
        held = [torch.cat(pair) for pair in zip(held, tensors, strict=True)] if held else tensors
        while len(held[0]) >= size:
            yield form.build(tensor[:size] for tensor in held)
            held = [tensor[size:] for tensor in held]
    if held and len(held[0]):
        yield form.build(iter(held))


class _Worker:
    def __init__(self, dataset: Iterable[Any], settings: Settings, connection: Connection) -> None:
        self.dataset, self.settings, self.connection = dataset, settings, connection
        self.free = list(range(settings.slots))
        self.slots: dict[int, mmap.mmap] = {}
        #: The epoch that the caller is in.
        self.wanted = -1

    def listen(self) -> None:
        parent = multiprocessing.parent_process()
        if parent and self.connection not in multiprocessing.connection.wait([self.connection, parent.sentinel]):
            raise EOFError
        kind, number = self.connection.recv()
        if kind == "free":
            self.free.append(number)
        else:
            self.wanted = number

    def run(self) -> None:
        epoch = 0
        while True:
            while epoch > self.wanted + (self.settings.early if self.wanted < 0 else self.settings.indefinitely):
                self.listen()
            self.run_epoch(epoch)
            epoch = max(epoch + 1, self.wanted)

    def run_epoch(self, epoch: int) -> None:
        size = self.settings.rebatched_size
        for batch in self.dataset if size is None else _rebatched(self.dataset, size):
            while not self.free or self.connection.poll():
                self.listen()
            if epoch < self.wanted:
                return
            self.send(epoch, self.free.pop(0), _Packer(batch))
        self.connection.send(("batch", epoch, None, None))

    def send(self, epoch: int, slot: int, packed: _Packer) -> None:
        if slot not in self.slots or len(self.slots[slot]) < packed.size:
            # The `os` module of conda's Python lacks this function.
            descriptor = ctypes.CDLL(None).memfd_create(b"ipusim-batch", _CLOSE_ON_EXEC)
            os.ftruncate(descriptor, max(packed.size, _ALIGNMENT))
            self.slots[slot] = mmap.mmap(descriptor, 0)
            self.connection.send(("slot", epoch, slot, None))
            multiprocessing.reduction.send_handle(self.connection, descriptor, 0)
            os.close(descriptor)
        for offset, tensor in packed.tensors:
            _view(self.slots[slot], offset, tensor.dtype, tensor.shape).copy_(tensor.detach())
        self.connection.send(("batch", epoch, slot, packed.file.getvalue()))


def run(dataset: Iterable[Any], settings: Settings, connection: Connection, seed: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    # PyTorch's threads do not survive a fork.
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    worker = _Worker(dataset, settings, connection)
    try:
        worker.run()
    except Exception:
        # If the caller has gone, there is nobody to tell.
        with contextlib.suppress(OSError):
            connection.send(("error", -1, None, traceback.format_exc()))
