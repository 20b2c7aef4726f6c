"""ipusim.device, with which a script plays the driver."""

import random
import struct

import pytest

import ipusim
import ipusim.device

BASE = 0x10000
#: a0 = 1000; do --a0 while (a0 != 0); a7 = 93; ecall
COUNT_DOWN = struct.pack("<5I", 0x3E800513, 0xFFF50513, 0xFE051EE3, 0x05D00893, 0x73)


@pytest.fixture
def device():
    with ipusim.device.open("small") as opened:
        opened.start_up()
        yield opened


def start(device):
    device.to_tiles(BASE, COUNT_DOWN)
    for name, value in {"ACTIVE_CHIPS": 1, "ACTIVE_TILES": 1, "ENTRY": BASE, "CONTROL": "start"}.items():
        device.write(name, value)


def test_time_passes_exactly_as_it_is_told_while_idle_and_while_running(device):
    generator = random.Random(1)
    for round_ in range(600):
        if round_ == 300:
            start(device)
        before, cycles = device.read("CLOCK"), generator.choice([0, 1, 2, 7, 100, 10**9 if round_ % 300 > 250 else 3])
        device.advance(cycles)
        assert device.read("CLOCK") - before == cycles
    assert "state" in device.flags("INTERRUPTS")


def test_a_run_ends_in_the_same_cycle_however_it_is_polled():
    def ending(first_step):
        with ipusim.device.open("small") as device:
            device.start_up()
            start(device)
            device.advance(first_step)
            device.wait_for("state", every=1)
            return device.read("CLOCK")

    assert ending(0) == ending(1) == ending(777)


def test_dma_moves_bytes_and_a_bad_transfer_names_its_fault(device):
    data = random.Random(2).randbytes(5000)
    device.to_tiles(BASE + 3, data, tile=2, count=3)
    assert device.from_tile(BASE + 3, 5000, tile=4) == data
    assert device.from_tile(BASE + 3, 5000, tile=5) == bytes(5000)
    with pytest.raises(ipusim.ApplicationError, match="bad_command"):
        device.to_tiles(BASE, data, tile=16)


def test_mistakes_are_named(device):
    with pytest.raises(ipusim.InputError, match="did you mean 'CLOCK'"):
        device.read("clock")
    with pytest.raises(ipusim.InputError, match="did you mean 'start'"):
        device.write("CONTROL", "strat")
    with pytest.raises(ipusim.InputError, match="not -1"):
        device.advance(-1)
    with pytest.raises(ipusim.ApplicationError, match="no interrupt dma came in 5000 cycles"):
        device.wait_for("dma", limit=5000)
    device.close()
    with pytest.raises(ipusim.InputError, match="closed"):
        device.read("CLOCK")
