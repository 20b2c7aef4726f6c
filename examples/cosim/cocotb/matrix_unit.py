"""The shipped matrix unit does the first tile's products here, while the rest of the chip is the model."""

from typing import Any

import cocotb
from runs import run_model

from ipusim.cocotb import Bridge

COMMAND = "valid precision accumulate rows columns depth weight_columns method groups taps channels line_rows row_taps"
INPUTS = ["clk", "rst_n", "cfg_*", "fill_ready", "in_valid", "in_[abc]", "in_window", "out_ready"]
INPUTS += [f"cmd_{name}" for name in COMMAND.split()]
OUTPUTS = ["cmd_ready", "fill_valid", "in_ready", "in_group", "in_row", "in_column", "in_k"]
OUTPUTS += ["out_valid", "out_group", "out_row", "out_column", "out_c", "out_last"]


@cocotb.test()
async def agrees_with_verilator(dut: Any) -> None:
    with Bridge(dut, "amp.sock", INPUTS, OUTPUTS, version=2) as bridge:
        expected, expected_outputs = await run_model(bridge, "--set", "rtl.amp=replace")
        found, outputs = await run_model(bridge, "--set", "rtl.amp=replace", "--set", "rtl.bridges.amp=amp.sock")
    assert outputs == expected_outputs
    assert found["cycles"] == expected["cycles"]
    assert found["rtl"] == expected["rtl"]
    print(f"{found['rtl']['amp']['clock_cycles']} clocks here, and the same bits and {found['cycles']['total']} cycles")
