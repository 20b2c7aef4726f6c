"""Runs clang-tidy on every C and C++ source of a finished build, but for those that have passed unchanged."""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
# GCC's own options, and what its library does in stable_sort.
FOREIGN_WARNINGS = ["-Wno-unknown-warning-option", "-Wno-deprecated-declarations", "-Wno-unused-command-line-argument"]
UNKNOWN_TO_CLANG = "-munroll-only-small-loops"


@dataclass
class Unit:
    source: Path
    flags: list[str]
    dependencies: list[Path]


def output_of(*command: str) -> str:
    return subprocess.run(command, cwd=BUILD, check=True, capture_output=True, text=True).stdout


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def without_precompiled_header(flags: list[str]) -> tuple[list[str], list[Path]]:
    """Also gives the project's headers in it, which Ninja does not list for the object."""
    if "-Winvalid-pch" not in flags:
        return flags, []
    at = flags.index("-Winvalid-pch")
    rule = Path(flags[at - 1] + ".d").read_text().replace("\\\n", " ")
    return flags[: at - 2] + flags[at + 1 :], [BUILD / name for name in shlex.split(rule)[1:]]


def host_units() -> list[Unit]:
    """Sources are checked in the batches in which they are compiled. Ninja knows the files that each was built from."""
    headers = {}
    for block in output_of("ninja", "-t", "deps").strip().split("\n\n"):
        target, *lines = block.splitlines()
        headers[target.partition(": #deps")[0]] = [BUILD / line.strip() for line in lines]
    units = []
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source, words = Path(entry["file"]), shlex.split(entry["command"])
        is_ours = source.is_relative_to(ROOT) and not any(map(source.is_relative_to, (BUILD, ROOT / ".venv")))
        if is_ours or source.is_relative_to(BUILD / "batches"):
            at = words.index("-o")
            flags, precompiled = without_precompiled_header([word for word in words[1:at] if word != UNKNOWN_TO_CLANG])
            units.append(Unit(source, [*flags, *FOREIGN_WARNINGS], headers[words[at + 1]] + precompiled))
    return units


def firmware_units() -> list[Unit]:
    """CMake lists no commands for these, as another compiler builds them."""
    flags = re.findall(r"^IPUSIM_TILE_FLAGS:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[0]
    headers = sorted(
        [*ROOT.glob("firmware/**/*.hpp"), *ROOT.glob("spec/**/*.hpp"), *ROOT.glob("tools/*/exerciser.hpp")]
    )
    sources = sorted([*ROOT.glob("firmware/**/*.cpp"), *ROOT.glob("tools/*/tile/*.cpp")])
    words = [*flags.split(";"), f"-I{ROOT}", "-Wno-unused-command-line-argument"]
    return [Unit(source, words, [source, *headers]) for source in sources]


def kernel_units() -> list[Unit]:
    """The benchmark builds these as it runs."""
    flags = ["--target=riscv32", "-march=rv32imf_zfh", "-ffreestanding", "-DROUNDS=1"]
    folder = ROOT / "benchmarks/tile"
    return [Unit(source, flags, [source, folder / "kernel.h"]) for source in sorted(folder.glob("*.c"))]


def check(unit: Unit, program: str, cache: Path, version: str) -> bool:
    inputs = [version, digest(ROOT / ".clang-tidy"), str(unit.source), *unit.flags, *map(digest, unit.dependencies)]
    stamp = cache / hashlib.sha256("\n".join(inputs).replace(str(ROOT), "").encode()).hexdigest()
    if stamp.exists():
        return True
    command = [program, "--quiet", str(unit.source), "--", *unit.flags]
    result = subprocess.run(command, cwd=BUILD, capture_output=True, text=True)
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=BUILD / "tidy", help="where passes are remembered")
    parser.add_argument("--program", default="clang-tidy", help="which clang-tidy to run")
    arguments = parser.parse_args()
    cache, program = arguments.cache, arguments.program
    cache.mkdir(parents=True, exist_ok=True)
    version = output_of(program, "--version").split("Host CPU")[0]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(
            pool.map(
                lambda unit: check(unit, program, cache, version), host_units() + firmware_units() + kernel_units()
            )
        )
    print(f"clang-tidy: {sum(passed)} of {len(passed)} files and batches pass")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
