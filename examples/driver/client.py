"""Sums 1 to 100 on one tile, with nothing of ipusim but its manual, docs/device.md.

ipusim serve --socket /tmp/ipu --config small &
python3 examples/driver/client.py /tmp/ipu
"""

import errno
import mmap
import os
import select
import socket
import struct
import sys
from collections.abc import Sequence
from enum import IntEnum, IntFlag


class DeviceError(Exception):
    """The device, or its server, did not do what was asked."""


class Message(IntEnum):
    VERSION = 1
    DMA_MAP = 2
    DEVICE_SET_IRQS = 8
    REGION_READ = 9
    REGION_WRITE = 10


class Region(IntEnum):
    REGISTERS = 0
    MSIX = 4
    CONFIG = 7


class Connection:
    """The client's side of vfio-user. Memory is shared by descriptor, so the server sends nothing but replies."""

    HEADER = struct.Struct("<HHIII")  # Identifier, command, bytes with the header, flags, errno.
    ACCESS = struct.Struct("<QII")  # Offset, region, bytes.
    TYPE_MASK, REPLY, ERROR = 0xF, 1, 1 << 5
    REPLY_SECONDS = 30

    def __init__(self, stream: socket.socket, path: str) -> None:
        self.stream = stream
        self.identifier = 0
        stream.settimeout(self.REPLY_SECONDS)
        stream.connect(path)
        reply = self.request(Message.VERSION, struct.pack("<HH", 0, 1) + b'{"capabilities": {}}\0')
        if struct.unpack_from("<H", reply) != (0,):
            raise DeviceError("the server speaks another version of vfio-user")

    def request(self, command: Message, body: bytes, files: Sequence[int] = ()) -> bytes:
        self.identifier = (self.identifier + 1) & 0xFFFF
        message = self.HEADER.pack(self.identifier, command, self.HEADER.size + len(body), 0, 0) + body
        if files:
            socket.send_fds(self.stream, [message], files)
        else:
            self.stream.sendall(message)
        identifier, answered, size, flags, error = self.HEADER.unpack(self.receive(self.HEADER.size))
        if flags & self.ERROR and error == errno.EBUSY:
            raise DeviceError("the device is busy")
        if (identifier, answered, flags & self.TYPE_MASK) != (self.identifier, command, self.REPLY):
            raise DeviceError(f"the server's message is no reply to {command.name}")
        if flags & self.ERROR:
            raise DeviceError(f"the server refused {command.name}: {os.strerror(error)}")
        return self.receive(size - self.HEADER.size)

    def receive(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            part = self.stream.recv(size - len(data))
            if not part:
                raise DeviceError("the server closed the connection")
            data += part
        return data

    def read(self, region: Region, offset: int, size: int) -> int:
        reply = self.request(Message.REGION_READ, self.ACCESS.pack(offset, region, size))
        data = reply[self.ACCESS.size :]
        if data == b"\xff" * size:
            raise DeviceError("the device has been removed")
        return int.from_bytes(data, "little")

    def write(self, region: Region, offset: int, size: int, value: int) -> None:
        self.request(Message.REGION_WRITE, self.ACCESS.pack(offset, region, size) + value.to_bytes(size, "little"))

    def map(self, address: int, size: int) -> mmap.mmap:
        """Gives memory that the device reaches at `address`."""
        read_and_write = 0b11
        file = os.memfd_create("dma")
        os.ftruncate(file, size)
        self.request(Message.DMA_MAP, struct.pack("<IIQQQ", 32, read_and_write, 0, address, size), [file])
        memory = mmap.mmap(file, size)
        os.close(file)
        return memory

    def connect_msix(self) -> int:
        """Gives an eventfd that counts the messages of vector 0."""
        data_eventfd, action_trigger, msix = 1 << 2, 1 << 5, 2
        file = os.eventfd(0)
        self.request(Message.DEVICE_SET_IRQS, struct.pack("<5I", 20, data_eventfd | action_trigger, msix, 0, 1), [file])
        return file


class Register(IntEnum):
    ID = 0x000
    VERSION = 0x008
    INTERRUPTS = 0x040
    INTERRUPT_ENABLE = 0x048
    CONTROL = 0x080
    STATE = 0x088
    ACTIVE_CHIPS = 0x090
    ACTIVE_TILES = 0x098
    ENTRY = 0x0A0
    HOST_WORD = 0x0A8
    CYCLE_LIMIT = 0x0B0
    DMA_LIST = 0x100
    DMA_START = 0x108
    DMA_TIMEOUT = 0x110
    RUN_CYCLES = 0x200
    FAULT_CAUSE = 0x280
    MAILBOX_ARGUMENT_0 = 0x300
    MAILBOX_ARGUMENT_1 = 0x308
    MAILBOX_TIMEOUT = 0x310
    MAILBOX_COMMAND = 0x318
    MAILBOX_STATUS = 0x320
    MAILBOX_RESULT_0 = 0x328


class Interrupt(IntFlag):
    STATE = 1 << 0
    DMA = 1 << 1
    ALARM = 1 << 4
    DMA_ERROR = 1 << 5
    MAILBOX = 1 << 6


class Control(IntFlag):
    CLEAR = 1 << 0
    START = 1 << 1
    DISCARD = 1 << 3
    RESTART_BOARD = 1 << 6


class BoardCommand(IntEnum):
    VERSION = 1
    RESET_CHIPS = 2
    TRAIN_LINKS = 3


class Dma(IntEnum):
    TO_TILES = 0
    FROM_TILE = 1


class Device:
    """Tile 0 of chip 0. An error is the end of its use: the next owner finds the device as at power-on."""

    HOST_ADDRESS = 0x1000_0000  # Of one page, which holds a descriptor and then its data.
    DESCRIPTOR = struct.Struct("<QQQHHHH")  # Host address, device address, bytes, kind, chip, first tile, tiles.
    TIMEOUT_CYCLES = 10**10
    POLL_SECONDS = 0.1
    HALTED = 3
    MAILBOX_DONE = 2

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.kept = 0  # Interrupts that were acknowledged, and that nobody has waited for yet.
        self.memory = connection.map(self.HOST_ADDRESS, mmap.PAGESIZE)

        if connection.read(Region.CONFIG, 0x00, 4) != 0x1472_1234:
            raise DeviceError("the vendor and device are not the manual's")
        connection.write(Region.CONFIG, 0x04, 2, 0b110)  # The BARs and bus mastering.
        self.messages = connection.connect_msix()  # This also enables MSI-X and unmasks the vector.
        if (self.read(Register.ID), self.read(Register.VERSION)) != (0x4D49_5355_5049, 2):
            raise DeviceError("the register map is not the manual's")

        self.write(Register.CONTROL, Control.DISCARD)
        self.write(Register.CONTROL, Control.CLEAR)
        self.write(Register.INTERRUPT_ENABLE, sum(Interrupt))
        self.write(Register.CONTROL, Control.RESTART_BOARD)
        if self.ask_board(BoardCommand.VERSION) != 1:
            raise DeviceError("the mailbox protocol is not the manual's")
        self.ask_board(BoardCommand.RESET_CHIPS)
        self.ask_board(BoardCommand.TRAIN_LINKS)

    def read(self, register: Register) -> int:
        return self.connection.read(Region.REGISTERS, register, 8)

    def write(self, register: Register, value: int) -> None:
        self.connection.write(Region.REGISTERS, register, 8, value)

    def wait(self, wanted: Interrupt) -> int:
        """Gives those of the wanted interrupts that came first."""
        while not self.kept & wanted:
            # A message may be lost or spurious, so it only shortens the wait.
            if select.select([self.messages], [], [], self.POLL_SECONDS)[0]:
                os.eventfd_read(self.messages)
            if raised := self.read(Register.INTERRUPTS):
                self.write(Register.INTERRUPTS, raised)
                self.kept |= raised
        taken = self.kept & wanted.value
        self.kept ^= taken
        return taken

    def ask_board(self, command: BoardCommand) -> int:
        """Gives the first result. No earlier command can be unanswered, as a time-out is the end."""
        self.write(Register.MAILBOX_ARGUMENT_0, 0)
        self.write(Register.MAILBOX_ARGUMENT_1, 0)
        self.write(Register.MAILBOX_TIMEOUT, self.TIMEOUT_CYCLES)
        self.write(Register.MAILBOX_COMMAND, command)
        if self.wait(Interrupt.MAILBOX | Interrupt.ALARM) & Interrupt.ALARM:
            raise DeviceError(f"the board controller did not answer {command.name.lower()}")
        if (status := self.read(Register.MAILBOX_STATUS)) != self.MAILBOX_DONE:
            raise DeviceError(f"the board controller answered {command.name.lower()} with status {status}")
        return self.read(Register.MAILBOX_RESULT_0)

    def transfer(self, kind: Dma, address: int, size: int) -> None:
        self.DESCRIPTOR.pack_into(
            self.memory, 0, self.HOST_ADDRESS + self.DESCRIPTOR.size, address, size, kind, 0, 0, 1
        )
        self.write(Register.DMA_LIST, self.HOST_ADDRESS)
        self.write(Register.DMA_TIMEOUT, self.TIMEOUT_CYCLES)
        self.write(Register.DMA_START, 1)
        ending = self.wait(Interrupt.DMA | Interrupt.DMA_ERROR | Interrupt.ALARM)
        if ending & Interrupt.ALARM:
            raise DeviceError("the DMA list timed out")
        if ending & Interrupt.DMA_ERROR:
            raise DeviceError(f"the DMA list failed with FAULT_CAUSE {self.read(Register.FAULT_CAUSE)}")

    def write_tile(self, address: int, data: bytes) -> None:
        self.memory[self.DESCRIPTOR.size : self.DESCRIPTOR.size + len(data)] = data
        self.transfer(Dma.TO_TILES, address, len(data))

    def read_tile(self, address: int, size: int) -> bytes:
        self.transfer(Dma.FROM_TILE, address, size)
        return self.memory[self.DESCRIPTOR.size : self.DESCRIPTOR.size + size]

    def run(self, entry: int) -> int:
        """Runs the tile until it exits, and gives the cycles that it took."""
        self.write(Register.ACTIVE_CHIPS, 1)
        self.write(Register.ACTIVE_TILES, 1)
        self.write(Register.ENTRY, entry)
        self.write(Register.HOST_WORD, 0)
        self.write(Register.CYCLE_LIMIT, self.TIMEOUT_CYCLES)
        self.write(Register.CONTROL, Control.START)
        self.wait(Interrupt.STATE)
        if (state := self.read(Register.STATE)) != self.HALTED:
            raise DeviceError(f"the run ended in STATE {state} with FAULT_CAUSE {self.read(Register.FAULT_CAUSE)}")
        return self.read(Register.RUN_CYCLES)


CODE_ADDRESS, N_ADDRESS, SUM_ADDRESS = 0x10000, 0x11000, 0x11004
PROGRAM = (
    0x000112B7,  #       lui  t0, 0x11
    0x0002A303,  #       lw   t1, 0(t0)
    0x00000393,  #       li   t2, 0
    0x00030863,  # loop: beqz t1, done
    0x006383B3,  #       add  t2, t2, t1
    0xFFF30313,  #       addi t1, t1, -1
    0xFF5FF06F,  #       j    loop
    0x0072A223,  # done: sw   t2, 4(t0)
    0x00000513,  #       li   a0, 0
    0x05D00893,  #       li   a7, 93
    0x00000073,  #       ecall
)


def sum_on_tile(path: str, n: int) -> tuple[int, int]:
    """Gives the sum of 1 to n, and the cycles that it took."""
    with socket.socket(socket.AF_UNIX) as stream:
        device = Device(Connection(stream, path))
        device.write_tile(CODE_ADDRESS, struct.pack(f"<{len(PROGRAM)}I", *PROGRAM))
        device.write_tile(N_ADDRESS, n.to_bytes(4, "little"))
        cycles = device.run(CODE_ADDRESS)
        return int.from_bytes(device.read_tile(SUM_ADDRESS, 4), "little"), cycles


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: client.py SOCKET")
    path, n = sys.argv[1], 100
    try:
        total, cycles = sum_on_tile(path, n)
    except (DeviceError, OSError, struct.error) as error:
        sys.exit(f"error: {path}: {error}")
    print(f"sum of 1 to {n}: {total}")
    print(f"{cycles} cycles")


if __name__ == "__main__":
    main()
