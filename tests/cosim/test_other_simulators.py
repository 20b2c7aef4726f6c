"""The examples whose designs are under Icarus with cocotb, or in a bench with DPI-C."""

import shutil
import subprocess
import time
from pathlib import Path

import pytest
from projects import ONE_DIGIT, Project
from tile_programs import EXIT, assemble

HERE = Path(__file__).parent


def test_the_matrix_unit_under_icarus_agrees_with_verilator():
    finished = Project("cocotb").run("python", "run.py", "matrix_unit", *ONE_DIGIT, "--config=small")
    assert "clocks here, and the same bits" in finished.stdout


def test_cocotbext_axis_memory_holds_a_transformers_weights():
    project = Project("cocotb")
    finished = project.run("python", "run.py", "axi_memory", *project.transformer(), "--config=small")
    assert "clocks here, and the same bits" in finished.stdout


def test_cocotbext_axis_manager_reaches_tile_memory():
    project = Project("cocotb")
    shutil.copy(HERE / "mastering.py", project.folder)
    assemble(project.folder, "li a0, 0x80000000\nlw a0, (a0)\nwfi\nli a0, 0\n" + EXIT)
    assert "PASS=1 FAIL=0" in project.run("python", "mastering.py").stdout


def test_one_simulator_serves_two_designs_with_delays():
    project = Project("cocotb")
    shutil.copy(HERE / "two_designs.py", project.folder)
    assemble(project.folder, "li a1, 0x80000000\ncsrr a0, 0xcc0\nsw a0, (a1)\nlw a0, (a1)\n" + EXIT)
    assert "PASS=1 FAIL=0" in project.run("python", "two_designs.py").stdout


@pytest.fixture(scope="module")
def benches():
    return Project("dpi").build()


def test_a_bench_steps_a_tile(benches):
    program = assemble(benches.folder, "li a0, 6\nmul a0, a0, a0\n" + EXIT)
    lines = benches.run("build/step_tile", f"+program={program}").stdout.splitlines()
    assert lines[1].startswith("1 ")
    assert lines[1].endswith(" 02a50533 x10=00000024")
    assert lines[4] == "status 36"


def test_a_bench_serves_a_peripheral(benches):
    program = assemble(benches.folder, "li a1, 0x80000000\nli a0, 21\nsw a0, (a1)\nsw a0, (a1)\nlw a0, (a1)\n" + EXIT)
    bench = subprocess.Popen("build/serve_counter", cwd=benches.folder)
    try:
        while not (benches.folder / "counter.sock").exists():
            assert bench.poll() is None
            time.sleep(0.01)
        assert benches.ipusim("exec", program, "--config=machine.yaml", status=1)["exit_codes"] == [42]
        assert bench.wait(60) == 0
    finally:
        bench.kill()
