"""What checkpoints, GDB, `--check` and `ipusim.device` cost."""

import re
import subprocess
import time
from pathlib import Path

import tile_code
from command import IPUSIM, ipusim
from ipusim import device as bare

REPEATS = 3


def timed(*command: str) -> tuple[float, str]:
    """The quickest of several runs of a whole process, and what it prints."""
    runs = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        runs.append((time.perf_counter() - start, output))
    return min(runs)


def checkpoints(run: list[str], folder: Path) -> bool:
    file, plain = folder / "run.ipuc", ipusim(*run)[0]
    free = timed(IPUSIM, *run, f"--outputs={folder / 'plain'}")[0]
    saving = timed(IPUSIM, *run, f"--checkpoint={file}", f"--checkpoint-at={plain['cycles']['total'] * 2 // 3}")[0]
    restoring = timed(IPUSIM, *run, f"--restore={file}", f"--outputs={folder / 'restored'}")[0]
    print(f"ResNet-50, whole process: {free:.2f} s; saving {saving:.2f} s; restoring {restoring:.2f} s")
    print(f"  The file has {file.stat().st_size / 1e6:.0f} MB")
    return (folder / "plain/output_0.npy").read_bytes() == (folder / "restored/output_0.npy").read_bytes()


def checks(run: list[str]) -> None:
    free, checked = (ipusim(*run, "--iterations=5", *more)[0]["wall_seconds"]["run"] for more in ([], ["--check"]))
    print(f"ResNet-50, one iteration: {free:.2f} s; with --check {checked:.2f} s, {checked / free:.1f} times")


def kernel(name: str, folder: Path) -> bool:
    source = tile_code.HERE / f"tile/{name}.c"
    few, more = (tile_code.simulate(tile_code.build(source, rounds, folder)).instructions for rounds in (10, 20))
    program = tile_code.build(source, 10 * 2 * tile_code.ALONE // (more - few), folder)
    gdb = ["gdb-multiarch", "-batch", "-nx", program]
    last_call = re.findall(r"(0x\w+) <.*\secall", timed(*gdb, "-ex", "disassemble _start")[1])[-1]
    session = [f"target remote | {IPUSIM} debug {program} --config small", f"break *{last_call}", "continue", "kill"]
    run = [IPUSIM, "exec", program, "--config=small", "--max-cycles=0"]
    free = timed(*run)[0]
    debugged, said = timed(*gdb, *(word for line in session for word in ("-ex", line)))
    checked = timed(*run, "--check")[0]
    print(f"{name}: {free:.2f} s; to a breakpoint {debugged / free:.2f} times; with --check {checked / free:.1f} times")
    return "Breakpoint 1," in said


def rounds_from_python() -> bool:
    with bare.open("mk2") as device:
        first, start = device.read("CLOCK"), time.perf_counter()
        for _ in range(10_000):
            device.advance(100)
            clock = device.read("CLOCK")
        print(f"10,000 rounds of advancing and reading a register: {time.perf_counter() - start:.2f} s")
    return clock - first == 1_000_000


def compare(folder: Path) -> bool:
    """Whether every result is right."""
    model, program = str(folder / "resnet.onnx"), str(folder / "resnet.ipux")
    ipusim("generate", "resnet50", "-o", model)
    ipusim("compile", model, "--config=mk2", "-o", program)
    run = ["run", program, "--config=mk2", "--random-inputs"]
    right = checkpoints(run, folder)
    checks(run)
    return all([right, kernel("integer_sort", folder), kernel("float_stencil", folder), rounds_from_python()])
