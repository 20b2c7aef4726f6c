"""The bare device, for a script that acts as its driver.

It offers the registers by name, and DMA. Simulated time passes only when the script says so. docs/device.md is the
manual, and docs/registers.md lists the registers.
"""

import os
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from operator import index
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ipusim import _core
from ipusim._target import PathLike, Target
from ipusim.errors import ApplicationError, InputError

__all__ = ["Buffer", "Device", "open"]

_REGISTERS = _core.registers()
_BAR, _CONFIG = 0, 7
_TO_TILES, _FROM_TILE = 0, 1
_VERSION, _RESET_CHIPS, _TRAIN_LINKS = 1, 2, 3
_MAILBOX_DONE = 2
#: A long advance goes in steps of this many cycles, between which Ctrl-C works.
_STEP = 1 << 24
_MAX_ADVANCE = 1 << 40


def _suggestion(name: str, names: Mapping[str, object]) -> str:
    close = get_close_matches(name, names, 1) or get_close_matches(name.upper(), names, 1)
    return f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(names) or 'none'}"


def _register(name: str) -> tuple[int, int, dict[str, int]]:
    if name not in _REGISTERS:
        raise InputError(f"there is no register '{name}'; {_suggestion(name, _REGISTERS)}")
    return _REGISTERS[name]


def _bits(register: str, names: tuple[str, ...]) -> int:
    flags = _register(register)[2]
    for name in names:
        if name not in flags:
            raise InputError(f"{register} has no bit '{name}'; {_suggestion(name, flags)}")
    return sum(flags[name] for name in set(names))


@dataclass(frozen=True)
class Buffer:
    """Host memory that the device can reach by DMA, which `Device.allocate` returns."""

    address: int
    """The address at which the device finds the memory, for as long as `data` is alive."""
    data: NDArray[np.uint8]
    """The memory's bytes, which the script may read and write."""


class Device:
    """A device that `open` has returned. As a context manager, it is closed at the end of the block.

    Simulated time passes only in `advance`, and in the methods that wait for the device. An unknown name of a register
    or of a bit raises `InputError`.
    """

    def __init__(self, bare: _core.BareDevice) -> None:
        self._bare = bare
        # As a host's firmware does, this enables the BARs and bus mastering.
        self.write_config(4, 0b110, 2)

    def close(self) -> None:
        """Shuts down a private device, or releases a served one for other clients."""
        self._bare.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def read(self, register: str) -> int:
        """Returns the value of the 64-bit register that has this name."""
        return int.from_bytes(self._bare.read(_BAR, _register(register)[0], 8), "little")

    def write(self, register: str, value: int | str) -> None:
        """Writes a register. `value` is a number, or the names of bits joined by `|`, such as `"stop|discard"`."""
        number = _bits(register, tuple(value.replace(" ", "").split("|"))) if isinstance(value, str) else index(value)
        if not 0 <= number < 1 << 64:
            raise InputError(f"{number} does not fit in {register}")
        self._bare.write(_BAR, _register(register)[0], number.to_bytes(8, "little"))

    def flags(self, register: str) -> set[str]:
        """Reads a register, and returns the names of the bits that are set."""
        value = self.read(register)
        return {name for name, bit in _register(register)[2].items() if value & bit}

    def read_config(self, offset: int, size: int = 4) -> int:
        """Returns `size` bytes of the PCI configuration space from the byte `offset`, as a little-endian number."""
        return int.from_bytes(self._bare.read(_CONFIG, offset, size), "little")

    def write_config(self, offset: int, value: int, size: int = 4) -> None:
        """Writes `value` as `size` little-endian bytes at the byte `offset` of the PCI configuration space."""
        if not 0 <= value < 1 << 8 * size:
            raise InputError(f"{value} does not fit in {size} bytes")
        self._bare.write(_CONFIG, offset, value.to_bytes(size, "little"))

    def advance(self, cycles: int) -> None:
        """Lets exactly this number of cycles pass, which may be at most `2**40`."""
        if not 0 <= index(cycles) <= _MAX_ADVANCE:
            raise InputError(f"an advance is of 0 to {_MAX_ADVANCE} cycles, not {cycles}")
        for _ in range(cycles // _STEP):
            self._bare.advance(_STEP)
        self._bare.advance(cycles % _STEP)

    def take_message(self) -> bool:
        """Returns whether the device has sent an MSI-X interrupt message since the last call."""
        return self._bare.take_message()

    def wait_for(self, *interrupts: str, every: int = 1000, limit: int = 10**10) -> set[str]:
        """Lets time pass until the register `INTERRUPTS` has any of the named bits, and clears and returns those.

        It reads the register once in `every` cycles, and raises `ApplicationError` after `limit` cycles.
        """
        if every < 1:
            raise InputError(f"every must be at least 1, not {every}")
        wanted, waited = _bits("INTERRUPTS", interrupts), 0
        while not self.read("INTERRUPTS") & wanted:
            if waited >= limit:
                raise ApplicationError(f"no interrupt {' or '.join(interrupts)} came in {limit} cycles")
            self.advance(every)
            waited += every
        found = self.flags("INTERRUPTS") & set(interrupts)
        self.write("INTERRUPTS", "|".join(found))
        return found

    def allocate(self, size: int) -> Buffer:
        """Returns `size` bytes of zeroed host memory that the device can reach by DMA."""
        if size < 1:
            raise InputError(f"a buffer has at least one byte, not {size}")
        return Buffer(*self._bare.allocate(size))

    def mailbox(self, command: int, first: int = 0, second: int = 0) -> list[int]:
        """Sends a command with two arguments to the board controller, waits for it, and returns its four results.

        docs/board.md lists the commands' numbers. It raises `ApplicationError` if the command fails or has no answer.
        """
        for name, value in {"ARGUMENT_0": first, "ARGUMENT_1": second, "TIMEOUT": 10**10, "COMMAND": command}.items():
            self.write(f"MAILBOX_{name}", value)
        if "alarm" in self.wait_for("mailbox", "alarm", limit=2 * 10**10):
            raise ApplicationError(f"the board controller does not answer command {command}")
        if (status := self.read("MAILBOX_STATUS")) != _MAILBOX_DONE:
            raise ApplicationError(f"the board controller answers command {command} with the status {status}")
        return [self.read(f"MAILBOX_RESULT_{number}") for number in range(4)]

    def start_up(self) -> None:
        """Takes the chips out of reset and trains their links, as a driver's start-up does."""
        self.write("CONTROL", "clear|discard|restart_board")
        self.write("INTERRUPT_ENABLE", _register("INTERRUPT_ENABLE")[1])
        for command in (_VERSION, _RESET_CHIPS, _TRAIN_LINKS):
            self.mailbox(command)

    def to_tiles(self, address: int, data: bytes, tile: int = 0, count: int = 1, chip: int = 0) -> None:
        """Writes `data` by DMA at `address` in each of `count` tiles of a chip, starting with `tile`.

        It waits for the transfer to end, and raises `ApplicationError` if that fails.
        """
        self._transfer(_TO_TILES, address, data, chip, tile, count)

    def from_tile(self, address: int, size: int, tile: int = 0, chip: int = 0) -> bytes:
        """Returns `size` bytes from `address` in one tile's memory, which it reads by DMA.

        It waits for the transfer to end, and raises `ApplicationError` if that fails.
        """
        return self._transfer(_FROM_TILE, address, bytes(size), chip, tile, 1)

    def _transfer(self, kind: int, address: int, data: bytes, chip: int, tile: int, count: int) -> bytes:
        layout, payload = struct.Struct("<3Q4H"), np.frombuffer(data, np.uint8)
        buffer = self.allocate(layout.size + payload.size)
        try:
            fields = layout.pack(buffer.address + layout.size, address, payload.size, kind, chip, tile, count)
        except struct.error as error:
            raise InputError(f"a DMA descriptor cannot hold these numbers: {error}") from error
        buffer.data[:] = np.concatenate([np.frombuffer(fields, np.uint8), payload])
        for name, value in {"DMA_LIST": buffer.address, "DMA_TIMEOUT": 0, "DMA_START": 1}.items():
            self.write(name, value)
        if "dma_error" in self.wait_for("dma", "dma_error"):
            raise ApplicationError(
                f"the transfer failed with the fault {_core.name_of_fault(self.read('FAULT_CAUSE'))}"
            )
        return buffer.data[layout.size :].tobytes()


def open(
    config: PathLike | None = None, settings: Mapping[str, object] | None = None, socket: PathLike | None = None
) -> Device:
    """Starts a private device, or connects to the one that `ipusim serve` runs at `socket`.

    `config` is a shipped machine's name or a YAML file, by default `$IPUSIM_CONFIG` or else `mk2`, and `settings`
    overrides keys of it. A served device has its machine already, so giving either with `socket` raises `InputError`.
    """
    if socket is None:
        return Device(_core.BareDevice(Target(config, settings or {}).machine))
    if config is not None or settings:
        raise InputError("a served device has its machine already, so leave out config and settings")
    return Device(_core.BareDevice(os.fspath(socket)))
