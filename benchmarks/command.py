"""Runs the ipusim command, and watches its memory."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

IPUSIM = str(Path(__file__).resolve().parents[1] / "build/bin/ipusim")
MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none -n"


def children_of(pid: int) -> list[int]:
    try:
        return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    except OSError:
        return []


def peak_bytes(pid: int) -> dict[int, int]:
    """The peak resident memory so far of a process and of each of its children."""
    try:
        peaks = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    except OSError:
        return {}
    found = {pid: 1024 * int(peaks[0])} if peaks else {}
    for child in children_of(pid):
        found |= peak_bytes(child)
    return found


def cpu_seconds(pid: int) -> dict[int, float]:
    """The time that a process has computed so far, unless it has gone."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return {}
    return {pid: (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")}


def ipusim(*arguments: str, ranks: int = 1) -> tuple[dict[str, Any], int]:
    """A command's JSON, and the sum of its processes' peak memory, on the rank where that is largest.

    The JSON gains `device_cpu_seconds`, for the device that has computed longest.
    """
    launcher = [*MPIRUN.split(), str(ranks)] if ranks > 1 else []
    peaks: dict[int, dict[int, int]] = {}
    devices: dict[int, float] = {}
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen([*launcher, IPUSIM, *arguments, "--json"], stdout=output)
        while process.poll() is None:
            for rank in children_of(process.pid) if launcher else [process.pid]:
                peaks.setdefault(rank, {}).update(peak_bytes(rank))
                for device in children_of(rank):
                    devices |= cpu_seconds(device)
            time.sleep(0.1)
        if process.returncode != 0:
            sys.exit(process.returncode)
        output.seek(0)
        result = json.load(output) | {"device_cpu_seconds": max(devices.values(), default=0)}
        return result, max((sum(one.values()) for one in peaks.values()), default=0)
