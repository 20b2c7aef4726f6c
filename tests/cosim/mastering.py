"""A cocotb test in which cocotbext-axi's manager is a peripheral's manager port. Run this file to run it."""

import itertools
import logging
import random
import re
from pathlib import Path

import cocotb
from cocotb.triggers import RisingEdge
from cocotb_tools.runner import get_runner
from cocotbext.axi import AxiBurstType, AxiBus, AxiMaster, AxiRam, AxiResp

from ipusim.cocotb import Bridge, axi_pins

BASE, SIZE, BUS_BYTES = 0x14000, 8192, 64


async def use_memory(dut, manager, dice):
    await RisingEdge(dut.aresetn)
    await RisingEdge(dut.aclk)
    contents = bytearray(SIZE)
    for _ in range(60):
        start, size = dice.randrange(SIZE - 600), dice.randrange(2, 7)
        data = dice.randbytes(dice.randrange(1, 300))
        await manager.write(BASE + start, data, size=size)
        contents[start : start + len(data)] = data
        start = dice.randrange(max(start - 50, 0), start + 50)
        assert (await manager.read(BASE + start, 400, size=dice.randrange(2, 7))).data == contents[start : start + 400]
    for burst, order in [(AxiBurstType.WRAP, (2, 3, 0, 1)), (AxiBurstType.FIXED, (2, 2, 2, 2))]:
        beats = [dice.randbytes(BUS_BYTES) for _ in order]
        await manager.write(BASE, b"".join(beats))
        found = await manager.read(BASE + 2 * BUS_BYTES, 4 * BUS_BYTES, burst=burst)
        assert found.data == b"".join(beats[index] for index in order)
    assert (await manager.read(0, 4)).resp == (await manager.write(0, b"1")).resp == AxiResp.DECERR
    dut.irq.value = 1


@cocotb.test()
async def masters_tile_memory(dut):
    logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.WARNING)
    dice = random.Random(1)
    AxiRam(AxiBus.from_prefix(dut, "s_axi"), dut.aclk, dut.aresetn, reset_active_level=False, size=4096)
    manager = AxiMaster(AxiBus.from_prefix(dut, "m_axi"), dut.aclk, dut.aresetn, reset_active_level=False)
    writes, reads = manager.write_if, manager.read_if
    for channel in (writes.aw_channel, writes.w_channel, writes.b_channel, reads.ar_channel, reads.r_channel):
        channel.set_pause_generator(dice.random() < 0.3 for _ in itertools.count())
    dut.irq.value = 0
    cocotb.start_soon(use_memory(dut, manager, dice))

    requests, answers = axi_pins(dut, "s_axi_")
    its_requests, its_answers = axi_pins(dut, "m_axi_")
    with Bridge(
        dut, "socket", ["aclk", "aresetn", *requests, *its_answers], ["irq", *answers, *its_requests]
    ) as bridge:
        finished = await bridge.run(
            ["ipusim", "exec", "program.elf", "--config=small", "--set=rtl.peripheral.bridge=socket"]
        )
    assert finished.returncode == 0, finished.stderr


if __name__ == "__main__":
    port = re.search(r"(?s)input logic s_axi_awvalid.*rresp", Path("axi_port.sv").read_text())[0]
    pins = f"input logic aclk, aresetn, irq, {port}, {port.replace('s_axi_', 'm_axi_')}"
    Path("two_ports.sv").write_text(f"module two_ports ({pins});\nendmodule\n")
    runner = get_runner("icarus")
    runner.build(sources=["two_ports.sv"], hdl_toplevel="two_ports", timescale=("1ns", "1ns"))
    runner.test(test_module="mastering", hdl_toplevel="two_ports", test_dir=".")
