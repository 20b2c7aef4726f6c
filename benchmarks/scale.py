"""Runs the largest systems timing-only, and many small chips on one thread and on two."""

import time
from pathlib import Path

import numpy as np

from command import ipusim
from ranks import save_step

TURNS = 7


def show(name: str, *arguments: str) -> None:
    start = time.perf_counter()
    run, memory = ipusim("run", *arguments, "--timing-only")
    seconds = time.perf_counter() - start
    print(f"{name}: {run['cycles']['total']:,} cycles, in {seconds:.0f} s and {memory / 1e9:.1f} GB", flush=True)


def compare_threads(folder: Path) -> bool:
    """Whether the outputs and cycles are the same."""
    ipusim("generate", "transformer", "--layers=4", "-o", model := str(folder / "small.onnx"))
    arguments = [model, "--random-inputs", "--config=small", "--replicas=16", "--iterations=21", f"--outputs={folder}"]
    seconds, results = [], set()
    for threads in (1, 2) * TURNS:
        run, _ = ipusim("run", *arguments, f"--threads={threads}")
        seconds.append(run["wall_seconds"]["run"])
        results.add((run["cycles"]["total"], (folder / "output_0.npy").read_bytes()))
    ratios = np.divide(seconds[::2], seconds[1::2])
    spread = f"{ratios.min():.2f} to {ratios.max():.2f}"
    print(f"On 16 small chips, 2 threads are {np.median(ratios):.2f} ({spread}) times as quick as 1.")
    return len(results) == 1


def compare(folder: Path) -> bool:
    """Whether the threads change no result."""
    shape = "--layers=40", "--width=4096", "--heads=32", "--sequence=128", "--type=f16"
    ipusim("generate", "transformer", *shape, "--no-weights", "-o", model := str(folder / "large.onnx"))
    show("8 billion weights on pod64", model, "--config=pod64", "--pipeline=8", "--tensor-parallel=8")
    show("A step of training on pod256", *save_step(256, 1024, {}, folder))
    return compare_threads(folder)
