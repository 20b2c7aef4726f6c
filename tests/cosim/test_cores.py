"""PicoRV32, from its package, as a tile's supervisor."""

import random
import re
import sys
from pathlib import Path

import pytest
import pythondata_cpu_picorv32
from projects import DIGITS, Project
from tile_programs import EXIT, assemble

from ipusim.reference import Tile

#: Each has an instruction that shows it, the good and the bad Verilog, and whether a record of the model must show it.
BUGS = {
    "sltu": ("alu_ltu = reg_op1 < reg_op2", "alu_ltu = reg_op1 <= reg_op2", lambda r: r.rs1_rdata == r.rs2_rdata),
    "lb": ("$signed(mem_rdata_word[7:0])", "mem_rdata_word[7:0]", lambda r: r.mem_rdata >= 128),
    "div": (" && |pcpi_rs2)", ")", lambda r: r.rs2_rdata == 0 and r.rs1_rdata >= 2**31),
}


@pytest.fixture(scope="module")
def project():
    """It also has a copy of the core with the bugs, as planted.so, and one that loses its stores."""
    project = Project("picorv32")
    text = Path(pythondata_cpu_picorv32.data_file("picorv32.v")).read_text()
    for good, bad, _ in BUGS.values():
        assert text.count(good) == 1
        text = text.replace(good, bad)
    (project.folder / "planted.v").write_text(text)
    # RVFI has these strobes, and the memory port has none.
    original = Path(pythondata_cpu_picorv32.data_file("picorv32.v")).read_text()
    core, rest = original.split("endmodule", 1)
    core = re.sub(r"\bmem_wstrb\b", "strobes", core).replace("output reg [ 3:0] strobes", "output [3:0] mem_wstrb")
    core = core.replace(
        "wire [ 3:0] dbg_mem_wstrb", "reg [3:0] strobes; assign mem_wstrb = 0; wire [3:0] dbg_mem_wstrb"
    )
    (project.folder / "storeless.v").write_text(f"{core}endmodule{rest}")
    with (project.folder / "CMakeLists.txt").open("a") as file:
        for name in ("planted", "storeless"):
            file.write(f"ipusim_add_rtl_plugin({name} TOP picorv32 SOURCES {name}.v OPTIONS ${{PICORV32_OPTIONS}})\n")
    return project.build(f"-DPython_EXECUTABLE={sys.executable}")


def test_it_runs_the_digits_with_the_models_bits(project):
    model, bits = project.infer(*DIGITS, "--config=small")
    checked, checked_bits = project.infer(*DIGITS, "--config=machine.yaml")
    replaced, replaced_bits = project.infer(*DIGITS, "--config=machine.yaml", "--set=rtl.core=replace")
    assert checked_bits == replaced_bits == bits
    assert checked["cycles"] == model["cycles"]
    assert replaced["cycles"]["total"] > model["cycles"]["total"]
    assert checked["rtl"]["core"]["transactions"] > 100 * checked["rtl"]["core"]["left_to_model"]


def test_it_agrees_on_a_thousand_random_programs(project):
    programs = ["replay", "--random=core", "--config=machine.yaml"]
    assert project.ipusim(*programs, "--count=1000")["transactions"] > 200_000
    assert project.ipusim(*programs, "--count=50", "--stall=40", "--seed=2")["mismatches"] == 0
    assert project.ipusim(*programs, "--plugin=build/planted.so", status=1)["mismatches"] == 1


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_reported_at_its_first_instruction(project, name):
    dice = random.Random(1)
    lines = ["la s0, data"]
    for _ in range(300):
        lines += [f"li {register}, {dice.choice([0, -7, *range(1, 30)])}" for register in ("a1", "a2")]
        lines += ["sb a1, (s0)", "lb a3, (s0)" if name == "lb" else f"{name} a3, a1, a2"]
    program = assemble(project.folder, "\n".join([*lines, "li a0, 0", EXIT, ".data", "data: .word 0"]))
    first = next(record for record in Tile(program) if record.rd_addr == 13 and BUGS[name][2](record))
    assert first.order > 10

    project.ipusim("exec", program, "--config=machine.yaml")
    stopped = project.ipusim(
        "exec", program, "--config=machine.yaml", "--set=rtl.plugins.core=build/planted.so", status=3
    )
    assert f"transaction {first.order + 1} ({name} x13, " in stopped["error"]
    assert f"at {first.pc_rdata:#x}): mismatch: rvfi_rd_wdata" in stopped["error"]


@pytest.mark.parametrize("then", [EXIT, "1: addi a0, a0, 1\nj 1b"])
def test_a_store_that_never_reaches_the_memory_port_is_reported(project, then):
    program = assemble(project.folder, "li a0, 7\nsb a0, -1(sp)\n" + then)
    plugin = "--set=rtl.plugins.core=build/storeless.so"
    assert "does not write" in project.ipusim("exec", program, "--config=machine.yaml", plugin, status=3)["error"]
