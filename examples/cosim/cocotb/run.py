"""Runs a model while a part of the IPU is in a cocotb test under Icarus, and checks the result.

    pip install cocotb cocotbext-axi
    python run.py matrix_unit digits.onnx --input images=images.npy --config small
    python run.py axi_memory model.onnx --random-inputs --config small

The arguments after the first are those of `ipusim run`.
"""

import json
import shutil
import sys
from pathlib import Path

from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

HERE = Path(__file__).parent.absolute()


def shipped_designs() -> Path:
    """The folder of the designs that are installed with the command."""
    command = shutil.which("ipusim") or sys.exit("error: the command ipusim is not on the PATH")
    return Path(command).resolve().parents[1] / "include/ipusim/sim/rtl/designs"


def main() -> int:
    if len(sys.argv) < 3 or sys.argv[1] not in ("matrix_unit", "axi_memory"):
        sys.exit(__doc__)
    test = sys.argv[1]
    if test == "matrix_unit":
        top, sources = "ipu_amp", sorted(shipped_designs().glob("ipu_amp*.sv"))
    else:
        top, sources = "axi_port", [HERE / "axi_port.sv"]
    runner = get_runner("icarus")
    runner.build(sources=sources, hdl_toplevel=top, build_dir=f"build/{test}", timescale=("1ns", "1ns"))
    results = runner.test(
        test_module=test, hdl_toplevel=top, test_dir=".", extra_env={"RUN_ARGUMENTS": json.dumps(sys.argv[2:])}
    )
    return get_results(results)[1]


if __name__ == "__main__":
    sys.exit(main())
