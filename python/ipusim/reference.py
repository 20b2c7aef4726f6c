"""One tile as a reference model, which executes an instruction at a time and says what each one did."""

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
    """What one instruction did. The names are those of RVFI, and `ipusim_cosim.h` explains the others."""

    order: int
    cycle: int
    insn: int
    trap: int
    halt: int
    pc_rdata: int
    pc_wdata: int
    rs1_addr: int
    rs1_rdata: int
    rs2_addr: int
    rs2_rdata: int
    rd_addr: int
    rd_wdata: int
    mem_addr: int
    mem_rmask: int
    mem_wmask: int
    mem_rdata: int
    mem_wdata: int
    frd_wvalid: int
    frd_addr: int
    frd_wdata: int
    context: int
    sync: int
    exit_code: int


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
    """Tile 0 of a machine, without a chip. Iterating over it steps it until it halts.

    `machine` is a shipped machine's name or a YAML file, and `program` is an ELF file to load.
    """

    def __init__(self, program: str | os.PathLike[str] | None = None, machine: str | os.PathLike[str] = "mk2") -> None:
        self._handle = ctypes.c_void_p(_library().ipusim_tile_open(os.fsencode(machine)))
        if not self._handle:
            raise InputError(_last_error())
        weakref.finalize(self, _library().ipusim_tile_close, self._handle)
        self.fault: str | None = None
        """It describes the fault, if the last instruction trapped."""
        if program is not None:
            self.load(program)

    def _call(self, name: str, *arguments: Any) -> None:
        if getattr(_library(), f"ipusim_tile_{name}")(self._handle, *arguments) != 0:
            raise InputError(_last_error())

    def load(self, program: str | os.PathLike[str]) -> None:
        """Zeroes the memory, loads an ELF file, and starts at its entry."""
        self._call("load", os.fsencode(program))

    def start(self, pc: int) -> None:
        """Clears the registers, points sp to the top of memory, and goes to `pc`."""
        self._call("start", _word(pc, "the pc"))

    def step(self) -> Retirement:
        """Executes one instruction. It raises `InputError` if the tile has halted."""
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
        length = _word(size, "the size")
        data = ctypes.create_string_buffer(size)
        self._call("read", _word(address, "the address"), data, length)
        return data.raw

    def write(self, address: int, data: bytes) -> None:
        content = memoryview(data).tobytes()
        self._call("write", _word(address, "the address"), content, _word(len(content), "the size"))

    def register(self, number: int) -> int:
        """A register of the context that executes next: x0 to x31 are 0 to 31, the pc is 32, and f0 to f31 follow."""
        value = ctypes.c_uint32()
        self._call("get_register", _word(number, "the register"), ctypes.byref(value))
        return value.value

    def set_register(self, number: int, value: int) -> None:
        self._call("set_register", _word(number, "the register"), _word(value, "the value"))

    @property
    def pc(self) -> int:
        return self.register(_PC)

    def console(self) -> bytes:
        """What the program has written to its standard output and error since the last call."""
        text = _library().ipusim_tile_console(self._handle)
        return ctypes.string_at(text, _library().ipusim_tile_console_bytes(self._handle)) if text else b""
