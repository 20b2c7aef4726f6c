"""Serves a design from a cocotb test to a simulated IPU, over the bridge that docs/rtl-bridge.md describes."""

import contextlib
import os
import select
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, ClassVar, Self

from cocotb.triggers import Timer

from ipusim.errors import InputError

__all__ = ["Bridge", "axi_pins"]

_PROTOCOL = 1
_UNKNOWN_AS_ZERO = str.maketrans("XZUW-LHxz", "000000100")

_ADDRESS = ("id", "addr", "len", "size", "burst", "lock", "cache", "prot", "qos", "region", "user", "valid")
_FROM_MANAGER = (
    *(channel + name for channel in ("aw", "ar") for name in _ADDRESS),
    *("wdata", "wstrb", "wlast", "wuser", "wvalid", "bready", "rready"),
)
_FROM_SUBORDINATE = (
    *("awready", "wready", "arready"),
    *("bid", "bresp", "buser", "bvalid", "rid", "rdata", "rresp", "rlast", "ruser", "rvalid"),
)


def axi_pins(dut: Any, prefix: str) -> tuple[list[str], list[str]]:
    """Returns two lists of an AXI port's pin names: those that its manager drives, and those its subordinate drives.

    The port's pins are those of `dut` whose names are `prefix` and a standard AXI signal's name, in either case. The
    lists are meant for a `Bridge`. It raises `InputError` if the port has neither `awvalid` nor `arvalid`.
    """
    pins = {name.lower(): name for name in dut._keys()}

    def existing(names: Iterable[str]) -> list[str]:
        return [pins[whole] for name in names if (whole := prefix.lower() + name) in pins]

    if not existing(("awvalid", "arvalid")):
        raise InputError(f"{dut._name} has no pin '{prefix}awvalid' or '{prefix}arvalid'")
    return existing(_FROM_MANAGER), existing(_FROM_SUBORDINATE)


def _matching(dut: Any, patterns: Iterable[str]) -> list[str]:
    names: list[str] = []
    for pattern in patterns:
        found = sorted(name for name in dut._keys() if fnmatchcase(name, pattern))
        if not found:
            raise InputError(f"{dut._name} has no pin '{pattern}'")
        names += found
    return list(dict.fromkeys(names))


class Bridge:
    """Listens at the Unix socket `path`, and lets a simulated device drive the pins of the design `dut`.

    A simulator does not tell cocotb which way a pin goes, so `inputs` and `outputs` name the design's pins, with `*` as
    a wildcard. The device drives all the inputs, including the clock and the reset. After each change of the inputs,
    the outputs have `settle_ns` nanoseconds to follow. `version` says which forms of request the design understands, as
    the `VERSION` of an RTL plug-in does in docs/rtl.md.

    With one bridge, the design's time passes only while a device drives it. Several bridges may serve at once, each in
    a coroutine of its own. As a context manager, a bridge is closed at the end of the block.
    """

    _open: ClassVar[set["Bridge"]] = set()
    #: What the serving bridges wait for, and how many of them are letting their designs settle.
    _awaited: ClassVar[set[socket.socket]] = set()
    _settling: ClassVar[int] = 0

    def __init__(
        self,
        dut: Any,
        path: str | os.PathLike[str],
        inputs: Iterable[str],
        outputs: Iterable[str],
        version: int = 1,
        settle_ns: float = 5,
    ) -> None:
        self._settle_ns = settle_ns
        input_names, output_names = _matching(dut, inputs), _matching(dut, outputs)
        if both := sorted(set(input_names) & set(output_names)):
            raise InputError(f"these are named both as inputs and as outputs: {', '.join(both)}")
        self._inputs = [dut[name] for name in input_names]
        self._outputs = [dut[name] for name in output_names]
        pins = [f"input {name} {len(dut[name])}" for name in input_names]
        pins += [f"output {name} {len(dut[name])}" for name in output_names]
        self._greeting = "\n".join([f"bridge {_PROTOCOL} {dut._name} {version}", *pins, "ready\n"]).encode()
        self._path = Path(path).absolute()
        self._listener = self._listen()
        self._open.add(self)

    def _listen(self) -> socket.socket:
        # A simulator that was killed leaves its socket behind, with nobody listening.
        if self._path.is_socket():
            with socket.socket(socket.AF_UNIX) as probe:
                try:
                    probe.connect(str(self._path))
                except ConnectionRefusedError:
                    self._path.unlink()
        try:
            return socket.create_server(str(self._path), family=socket.AF_UNIX)
        except OSError as error:
            raise InputError(f"cannot listen at {self._path}: {error}") from error

    def close(self) -> None:
        """Stops listening, and removes the socket."""
        self._open.discard(self)
        self._listener.close()
        self._path.unlink(missing_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def serve(self, until: Callable[[], bool] = lambda: False) -> None:
        """Serves one device after another. It returns once no device is connected and `until()` is true."""
        while not until():
            if await self._is_readable(self._listener):
                # A device may go at any time, and whoever started it learns why.
                with self._listener.accept()[0] as connection, contextlib.suppress(ConnectionError):
                    await self._serve_device(connection)

    async def run(self, command: Sequence[str | os.PathLike[str]]) -> subprocess.CompletedProcess[str]:
        """Runs a command, such as `ipusim run`, and serves its device until the command ends.

        It returns the exit status and the captured output, and does not raise if the command fails.
        """
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            process = subprocess.Popen(command, stdout=out, stderr=err)
            try:
                await self.serve(until=lambda: process.poll() is not None)
            finally:
                process.kill()
                process.wait()
            out.seek(0)
            err.seek(0)
            return subprocess.CompletedProcess(command, process.returncode, out.read(), err.read())

    async def _settle(self) -> None:
        await Timer(self._settle_ns, "ns", round_mode="ceil")

    async def _is_readable(self, source: socket.socket) -> bool:
        """Waits briefly. The simulator stands still meanwhile, so whatever another bridge needs ends the wait."""
        self._awaited.add(source)
        try:
            if source in select.select(self._awaited, [], [], 0 if Bridge._settling else 0.05)[0]:
                return True
            if len(self._open) > 1:
                await self._settle()
            return False
        finally:
            self._awaited.remove(source)

    async def _serve_device(self, connection: socket.socket) -> None:
        connection.sendall(self._greeting)
        for pin in self._inputs:
            pin.value = 0
        reported = [""] * len(self._outputs)
        with connection.makefile("r") as lines:
            while True:
                # The device sends one line and then waits, so none is ever left in the buffer.
                if not await self._is_readable(connection):
                    continue
                if not (line := lines.readline()).endswith("\n"):
                    return
                for change in line.split()[1:]:
                    number, value = change.split("=")
                    self._inputs[int(number)].value = int(value, 16)
                Bridge._settling += 1
                try:
                    await self._settle()
                finally:
                    Bridge._settling -= 1
                answer = ["done"]
                for index, pin in enumerate(self._outputs):
                    bits = str(pin.value)
                    if bits != reported[index]:
                        reported[index] = bits
                        known = bits.translate(_UNKNOWN_AS_ZERO)
                        mark = "?" if bits.strip("01LH") else ""
                        answer.append(f"{len(self._inputs) + index}={int(known, 2):x}{mark}")
                connection.sendall(f"{' '.join(answer)}\n".encode())
