"""cocotbext-axi's memory holds a model's remote weights, and holds back each of its channels at random."""

import itertools
import logging
import random
from typing import Any

import cocotb
from cocotbext.axi import AxiBus, AxiRam
from runs import run_model

from ipusim.cocotb import Bridge, axi_pins


@cocotb.test()
async def holds_remote_weights(dut: Any) -> None:
    logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.WARNING)
    memory = AxiRam(AxiBus.from_prefix(dut, "s_axi"), dut.aclk, dut.aresetn, reset_active_level=False, size=2**32)
    dice = random.Random(1)
    writes, reads = memory.write_if, memory.read_if
    for channel in (writes.aw_channel, writes.w_channel, writes.b_channel, reads.ar_channel, reads.r_channel):
        channel.set_pause_generator(dice.random() < 0.3 for _ in itertools.count())

    inputs, outputs = axi_pins(dut, "s_axi_")
    with Bridge(dut, "memory.sock", ["aclk", "aresetn", *inputs], outputs) as bridge:
        _, expected = await run_model(bridge, "--weights", "remote")
        result, found = await run_model(
            bridge, "--weights", "remote", "--set", "rtl.streaming_memory.bridge=memory.sock"
        )
    assert found == expected
    print(f"{result['rtl']['streaming_memory']['clock_cycles']} clocks here, and the same bits")
