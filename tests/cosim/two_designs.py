"""A cocotb test with two bridges, whose designs have delays. Run this file to run it."""

import json
from pathlib import Path

import cocotb
from cocotb_tools.runner import get_runner

from ipusim.cocotb import Bridge, axi_pins

DESIGN = """`timescale 1ns/1ps
module register(input aclk, aresetn, awvalid, wvalid, bready, arvalid, rready, input [3:0] awaddr, araddr,
                input [31:0] wdata, output awready, wready, arready, output reg bvalid, rvalid,
                output reg [31:0] rdata);
  assign awready = awvalid && wvalid && !bvalid, wready = awready, arready = !rvalid;
  always @(posedge aclk) begin
    bvalid <= #1 aresetn && (awready || bvalid && !bready);
    rvalid <= #1 aresetn && (arvalid && arready || rvalid && !rready);
    if (awready) rdata <= #1 wdata + 1;
  end
endmodule
module pair;
  register tile0(), tile1();
endmodule
"""


@cocotb.test()
async def serves_both(dut):
    def bridge(design):
        inputs, outputs = axi_pins(design, "")
        return Bridge(design, design._name, ["aclk", "aresetn", *inputs], outputs)

    with bridge(dut.tile0) as first, bridge(dut.tile1) as second:
        cocotb.start_soon(second.serve())
        settings = ["--set=rtl.tiles=2", "--set=rtl.peripheral.bridge=tile{tile}"]
        finished = await first.run(
            ["ipusim", "exec", "program.elf", "--config=small", "--tiles=2", "--json", *settings]
        )
    assert json.loads(finished.stdout).get("exit_codes") == [1, 2], finished.stderr


if __name__ == "__main__":
    Path("pair.sv").write_text(DESIGN)
    runner = get_runner("icarus")
    runner.build(sources=["pair.sv"], hdl_toplevel="pair")
    runner.test(test_module="two_designs", hdl_toplevel="pair", test_dir=".")
