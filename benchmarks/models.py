"""Runs MiniLM and ResNet-50 on the simulator and on onnxruntime, and prints the comparison."""

import os
import re
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from command import IPUSIM, ipusim, peak_bytes
from networks import Model, minilm, resnet

TOLERANCE = 1e-3


def reference(model: Model, threads: int) -> tuple[NDArray[Any], float]:
    """Onnxruntime's first output, and its median time."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(str(model.path), options)
    seconds = []
    for _ in range(50):
        start = time.perf_counter()
        output = session.run(None, model.inputs)[0]
        seconds.append(time.perf_counter() - start)
    return output, statistics.median(seconds)


def measure(model: Model, config: str, folder: Path) -> tuple[dict[str, str], bool]:
    threads = len(os.sched_getaffinity(0))
    common = [*model.arguments(folder), f"--config={config}"]
    expected, reference_seconds = reference(model, threads)
    compiled, _ = ipusim("compile", *common, "--print=lower", f"--output={folder / 'model.ipux'}")
    alone, _ = ipusim("run", *common, "--iterations=11", "--threads=1", f"--outputs={folder / 'alone'}")
    run, memory = ipusim("run", *common, "--iterations=11", f"--threads={threads}", f"--outputs={folder}")

    output = np.load(folder / "output_0.npy")
    error = np.abs(output - expected).max() / np.abs(expected).max()
    same = alone["cycles"] == run["cycles"] and np.load(folder / "alone/output_0.npy").tobytes() == output.tobytes()
    tiles = [int(count) for count in re.findall(r"matrix_nest on (\d+) tiles", compiled["listing"])]
    seconds = run["wall_seconds"]["run"]
    return {
        "Error, over the largest output": f"{error:.1e}",
        "Cycles, host transfers apart": f"{run['cycles']['total'] - run['cycles']['host']:,}",
        "Cycles of host transfers": f"{run['cycles']['host']:,}",
        "Tiles of a matmul or convolution": f"{min(tiles):,} to {max(tiles):,}",
        "Compiling": f"{run['wall_seconds']['compile']:.1f} s",
        "One inference": f"{seconds:.2f} s",
        "The same in onnxruntime": f"{reference_seconds:.3f} s",
        "Times onnxruntime": f"{seconds / reference_seconds:.1f}",
        f"Speed-up of {threads} threads over 1": f"{alone['wall_seconds']['run'] / seconds:.2f}",
        "Same bits and cycles on both": "yes" if same else "NO",
        "Peak memory of all processes": f"{memory / 1e6:.0f} MB",
    }, bool(same and error <= TOLERANCE)


def idle_device(config: str, folder: Path) -> str:
    socket = folder / "device"
    start = time.perf_counter()
    with subprocess.Popen(
        [IPUSIM, "serve", f"--config={config}", f"--socket={socket}"], stderr=subprocess.PIPE
    ) as device:
        while not socket.exists() and device.poll() is None:
            time.sleep(0.001)
        seconds, memory = time.perf_counter() - start, sum(peak_bytes(device.pid).values())
        device.terminate()
    return f"An idle {config} starts in {seconds:.2f} s and {memory / 1e6:.0f} MB."


def compare(folder: Path, config: str) -> bool:
    """Whether every output is right."""
    models = [minilm(), resnet()]
    columns, right = zip(*(measure(model, config, folder) for model in models), strict=True)
    print(f"{'':36}" + "".join(f"{model.name:>18}" for model in models))
    for row in columns[0]:
        print(f"{row:36}" + "".join(f"{column[row]:>18}" for column in columns))
    print(idle_device(config, folder))
    return all(right)


def compare_replicas(folder: Path) -> bool:
    """MiniLM on pod16 against one chip; and whether each replica gives that chip's output."""
    model, runs = minilm(), []
    for config, replicas in [("mk2", 1), ("pod16", 16)]:
        arguments = [*model.arguments(folder, replicas), f"--config={config}", f"--outputs={folder}"]
        run, memory = ipusim("run", *arguments, "--iterations=5")
        runs.append((run["wall_seconds"]["run"], memory, np.load(folder / "output_0.npy")))
    (one_time, one_memory, one), (time_of_all, memory_of_all, outputs) = runs
    print(
        f"16 replicas of {model.name} take {time_of_all:.1f} s and {memory_of_all / 1e6:,.0f} MB: "
        f"{time_of_all / 16 / one_time:.2f} and {memory_of_all / 16 / one_memory:.2f} times 16 single chips."
    )
    return bool((outputs == one).all())


def compare_rtl(folder: Path) -> bool:
    """MiniLM on mk2 with the first tile's blocks in RTL; and whether the output and cycles stay the same."""
    model, blocks = minilm(), ["sync", "exchange", "amp"]
    arguments = [*model.arguments(folder), "--config=mk2", "--iterations=3", f"--outputs={folder}"]
    seconds, results = [], set()
    print(f"{'In RTL':32}{'Seconds':>10}{'Times none':>12}{'RTL clocks':>12}")
    for mode, chosen in [
        ("none", []),
        *(("replace", [one]) for one in blocks),
        ("replace", blocks),
        ("lockstep", blocks),
    ]:
        run, _ = ipusim("run", *arguments, *(f"--set=rtl.{block}={mode}" for block in chosen))
        seconds.append(run["wall_seconds"]["run"])
        results.add((run["cycles"]["total"], (folder / "output_0.npy").read_bytes()))
        clocks = sum(run["rtl"][block]["clock_cycles"] for block in chosen)
        print(
            f"{' '.join([mode, *chosen]):32}{seconds[-1]:10.2f}{seconds[-1] / seconds[0]:12.1f}{clocks:12,}", flush=True
        )
    return len(results) == 1
