"""Runs a step of data-parallel training on pod64, divided between 1, 2 and 4 ranks."""

from pathlib import Path

import numpy as np

import ipusim.ir as pir
from command import ipusim
from ipusim.ir import ops

BATCH, WIDTH = 16, 1024


def save_step(replicas: int, folder: Path) -> list[str]:
    """A linear layer's gradient, summed over the replicas and applied. Gives the arguments that run it."""
    random = np.random.default_rng(0)
    ir = pir.Ir(replication=replicas)
    with ir.main_graph:
        weights = pir.variable(random.standard_normal((WIDTH, WIDTH), np.float32) / WIDTH)
        x = ops.host_load(pir.h2d_stream((BATCH, WIDTH), pir.float32, "x"))
        weights -= ops.replicated_all_reduce(ops.transpose(x) @ (x @ weights - x)) * 1e-4
        ops.host_store(pir.d2h_stream(x.shape, x.dtype), x @ weights)
    with pir.Session(ir, "pod64") as session:
        session.executable.save(folder / "step.ipux")
    np.save(folder / "x.npy", random.standard_normal((replicas * BATCH, WIDTH), np.float32))
    return [str(folder / "step.ipux"), "--config=pod64", f"--input=x={folder / 'x.npy'}", "--iterations=3"]


def compare(folder: Path) -> bool:
    """Whether the outputs and cycles are the same on any number of ranks."""
    titles = ("Chips", "Ranks", "Cycles", "Seconds", "MB a rank", "Exchanges", "MB sent")
    print("".join(f"{title:>12}" for title in titles))
    same = True
    for chips, divisions in [(16, [4]), (32, [4]), (64, [1, 2, 4])]:
        arguments, results = save_step(chips, folder), set()
        for ranks in divisions:
            run, memory = ipusim("run", *arguments, f"--outputs={folder}", ranks=ranks)
            cycles, traffic = run["cycles"]["total"], run.get("between_ranks", {"exchanges": 0, "bytes": 0})
            results.add((cycles, (folder / "output_0.npy").read_bytes()))
            print(
                f"{chips:12}{ranks:12}{cycles:12,}{run['wall_seconds']['run']:12.1f}{memory / 1e6:12,.0f}"
                f"{traffic['exchanges']:12,}{traffic['bytes'] / 1e6:12.1f}",
                flush=True,
            )
        same &= len(results) == 1
    print(f"The outputs and cycles are {'the same' if same else 'NOT the same'} on 1, 2 and 4 ranks.")
    return same
