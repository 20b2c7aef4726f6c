"""Runs the kernels on one tile, on a whole chip and under QEMU, and prints the comparison."""

import json
import os
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from command import IPUSIM

HERE = Path(__file__).resolve().parent
FLAGS = "--target=riscv32 -march=rv32imf_zfh -mabi=ilp32f -mno-relax -O2 -fno-math-errno -ffreestanding -nostdlib"
#: About how many instructions one tile runs alone, and each tile of a chip.
ALONE, AMONG_ALL = 1_000_000_000, 4_000_000
REPEATS = 3


@dataclass
class Run:
    output: str
    instructions: int
    cycles: int
    seconds: float

    @property
    def rate(self) -> float:
        return self.instructions / self.seconds


def build(source: Path, rounds: int, folder: Path) -> str:
    program = str(folder / f"{source.stem}-{rounds}.elf")
    subprocess.run(["clang", *FLAGS.split(), "-fuse-ld=lld", f"-DROUNDS={rounds}", source, "-o", program], check=True)
    return program


def simulate(program: str, tiles: int = 1, threads: int = 1) -> Run:
    command = [IPUSIM, "exec", program, "--config=mk2", f"--tiles={tiles}", f"--threads={threads}", "--json"]
    result = json.loads(subprocess.check_output(command))
    return Run(result["output"], result["instructions"], result["cycles"], result["wall_seconds"]["run"])


def emulate(program: str) -> tuple[str, float]:
    start = time.perf_counter()
    output = subprocess.check_output(["qemu-riscv32", "-cpu", "rv32,Zfh=true", program], text=True)
    return output, time.perf_counter() - start


def measure(source: Path, folder: Path) -> tuple[list[float], bool]:
    """The table's row, from the quickest of several runs in turn; and whether all agree."""
    few, more = (simulate(build(source, rounds, folder)).instructions for rounds in (10, 20))
    long, short = (build(source, max(10 * total // (more - few), 1), folder) for total in (ALONE, AMONG_ALL))
    turns = [(emulate(long), simulate(long), simulate(short, 1472), simulate(short, 1472, 2)) for _ in range(REPEATS)]
    agree = all(
        qemu[0] == alone.output and (chip.output, chip.cycles) == (two.output, two.cycles)
        for qemu, alone, chip, two in turns
    )
    qemu_rate = turns[0][1].instructions / min(turn[0][1] for turn in turns)
    one, whole, both = (max(runs[index].rate for _, *runs in turns) for index in range(3))
    return [qemu_rate / 1e6, one / 1e6, one / qemu_rate, whole / one, both / whole], agree


def compare(folder: Path) -> bool:
    """Whether every output is right."""

    def show(name: str, row: list[float]) -> None:
        print(f"{name:22}{row[0]:>12,.0f}{row[1]:>12,.0f}{row[2]:>12.2f}{row[3]:>12.0%}{row[4]:>12.2f}", flush=True)

    print(f"Millions of instructions a second, on {len(os.sched_getaffinity(0))} cores")
    print(" " * 22 + "".join(f"{title:>12}" for title in ("QEMU", "One tile", "Over QEMU", "1,472 tiles", "2 threads")))
    right = True
    for kind in ("integer", "float"):
        rows = []
        for source in sorted(HERE.glob(f"tile/{kind}_*.c")):
            row, agree = measure(source, folder)
            show(source.stem + ("" if agree else " WRONG"), row)
            rows.append(row)
            right &= agree
        show("  geometric mean", [statistics.geometric_mean(column) for column in zip(*rows, strict=True)])
    return right
