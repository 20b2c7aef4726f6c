"""One tile as a reference model, which executes one instruction at a time and reports what each did.

A testbench compares those reports with what an RTL core does. docs/rtl-core.md is the manual.
"""

import ctypes
import os
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any

from ipusim import _core
from ipusim.errors import InputError

__all__ = ["Retirement", "Tile"]


@dataclass(frozen=True, slots=True)
class Retirement:
    """What one instruction did.

    The fields from `order` to `mem_wdata`, apart from `cycle`, are those of the RISC-V Formal Interface (RVFI).
    """

    order: int
    """The instruction's position in the order of execution."""
    cycle: int
    """The time, in cycles, of the instruction's context when the instruction issued."""
    insn: int
    """The instruction's encoding."""
    trap: int
    """This is 1 if the instruction faulted. It has then changed nothing, and `Tile.fault` describes the fault."""
    halt: int
    """This is 1 if the instruction is the last, because it faulted or ended the program."""
    pc_rdata: int
    """The address of the instruction."""
    pc_wdata: int
    """The address of the next instruction."""
    rs1_addr: int
    """The number of the first source register."""
    rs1_rdata: int
    """The value that was read from the first source register."""
    rs2_addr: int
    """The number of the second source register."""
    rs2_rdata: int
    """The value that was read from the second source register."""
    rd_addr: int
    """The number of the destination register."""
    rd_wdata: int
    """The value that was written to the destination register."""
    mem_addr: int
    """The address of the first byte that was read or written, so the two masks start at bit 0."""
    mem_rmask: int
    """A mask with a bit for each byte that was read from memory."""
    mem_wmask: int
    """A mask with a bit for each byte that was written to memory."""
    mem_rdata: int
    """The data that was read from memory."""
    mem_wdata: int
    """The data that was written to memory."""
    frd_wvalid: int
    """This is 1 if the instruction wrote a floating-point register."""
    frd_addr: int
    """The number of that floating-point register."""
    frd_wdata: int
    """The bits that were written to that floating-point register."""
    context: int
    """The hardware thread that executed the instruction: 0 is the supervisor, and i + 1 is worker i."""
    sync: int
    """This is 1 for a sync, an exchange or a skip. A lone tile passes those at once, and exchanges nothing."""
    exit_code: int
    """The program's exit status, if the instruction ended it."""


_NAMES = [field.name for field in fields(Retirement)]
_PC = 32


class _Record(ctypes.Structure):
    _fields_ = [(name, ctypes.c_uint64 if name in ("order", "cycle") else ctypes.c_uint32) for name in _NAMES]


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(Path(_core.program_folder()).parent / "lib" / "libipusim_cosim.so"))
    library.ipusim_tile_open.restype = library.ipusim_tile_console.restype = ctypes.c_void_p
    library.ipusim_cosim_error.restype = ctypes.c_char_p
    return library


def _last_error() -> str:
    return os.fsdecode(_library().ipusim_cosim_error())


def _word(value: int, name: str) -> ctypes.c_uint32:
    if not 0 <= value < 1 << 32:
        raise InputError(f"{name} is {value}, and must be from 0 to 2**32 - 1")
    return ctypes.c_uint32(value)


class Tile:
    """Tile 0 of a machine, on its own. Iterating over it yields a `Retirement` for each instruction until it halts.

    `machine` is a shipped machine's name or a YAML file, and `program` is an ELF file to load. Every method raises
    `InputError` if it fails.
    """

    def __init__(self, program: str | os.PathLike[str] | None = None, machine: str | os.PathLike[str] = "mk2") -> None:
        self._handle = ctypes.c_void_p(_library().ipusim_tile_open(os.fsencode(machine)))
        if not self._handle:
            raise InputError(_last_error())
        weakref.finalize(self, _library().ipusim_tile_close, self._handle)
        self.fault: str | None = None
        """A description of the fault if the last instruction trapped, and otherwise None."""
        if program is not None:
            self.load(program)

    def _call(self, name: str, *arguments: Any) -> None:
        if getattr(_library(), f"ipusim_tile_{name}")(self._handle, *arguments) != 0:
            raise InputError(_last_error())

    def load(self, program: str | os.PathLike[str]) -> None:
        """Zeroes the memory, loads an ELF file, and makes its entry point the next instruction."""
        self._call("load", os.fsencode(program))

    def start(self, pc: int) -> None:
        """Clears the registers, points `sp` to the top of memory, and makes the instruction at `pc` the next."""
        self._call("start", _word(pc, "the pc"))

    def step(self) -> Retirement:
        """Executes one instruction, and returns what it did. It raises `InputError` if the tile has halted."""
        record = _Record()
        self._call("step", ctypes.byref(record))
        self.fault = _last_error() if record.trap else None
        return Retirement(*(getattr(record, name) for name in _NAMES))

    def __iter__(self) -> Iterator[Retirement]:
        while True:
            retired = self.step()
            yield retired
            if retired.halt:
                return

    def read(self, address: int, size: int) -> bytes:
        """Returns `size` bytes of the tile's memory, starting at `address`."""
        length = _word(size, "the size")
        data = ctypes.create_string_buffer(size)
        self._call("read", _word(address, "the address"), data, length)
        return data.raw

    def write(self, address: int, data: bytes) -> None:
        """Writes `data` to the tile's memory, starting at `address`."""
        content = memoryview(data).tobytes()
        self._call("write", _word(address, "the address"), content, _word(len(content), "the size"))

    def register(self, number: int) -> int:
        """Returns the 32 bits of a register of the context that executes next.

        The numbers 0 to 31 stand for x0 to x31, 32 for the program counter, and 33 to 64 for f0 to f31.
        """
        value = ctypes.c_uint32()
        self._call("get_register", _word(number, "the register"), ctypes.byref(value))
        return value.value

    def set_register(self, number: int, value: int) -> None:
        """Sets a register, numbered as for `register`, to an unsigned 32-bit value."""
        self._call("set_register", _word(number, "the register"), _word(value, "the value"))

    @property
    def pc(self) -> int:
        """The address of the next instruction."""
        return self.register(_PC)

    def console(self) -> bytes:
        """Returns what the program has written to its standard output and error since the last call."""
        text = _library().ipusim_tile_console(self._handle)
        return ctypes.string_at(text, _library().ipusim_tile_console_bytes(self._handle)) if text else b""
