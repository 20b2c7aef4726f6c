"""Runs a step of data-parallel training, divided between 1, 2 and 4 ranks."""

from pathlib import Path

import numpy as np

import ipusim.ir as pir
from command import ipusim
from ipusim.ir import ops

BATCH = 16


def save_step(replicas: int, width: int, settings: dict[str, int], folder: Path) -> list[str]:
    """A linear layer's gradient, summed over the replicas and applied. Gives the arguments that run it."""
    random = np.random.default_rng(0)
    ir = pir.Ir(replication=replicas)
    with ir.main_graph:
        weights = pir.variable(random.standard_normal((width, width), np.float32) / width)
        x = ops.host_load(pir.h2d_stream((BATCH, width), pir.float32, "x"))
        weights -= ops.replicated_all_reduce(ops.transpose(x) @ (x @ weights - x)) * 1e-4
        ops.host_store(pir.d2h_stream(x.shape, x.dtype), x @ weights)
    settings = settings | {"chips": replicas}
    with pir.Session(ir, "pod256", settings=settings, timing_only=True) as session:
        session.executable.save(folder / "step.ipux")
    np.save(folder / "x.npy", random.standard_normal((replicas * BATCH, width), np.float32))
    machine = ["--config=pod256", *(f"--set={key}={value}" for key, value in settings.items())]
    return [str(folder / "step.ipux"), *machine, f"--input=x={folder / 'x.npy'}", "--iterations=3"]


def compare(folder: Path) -> bool:
    """Whether the outputs and cycles are the same on any number of ranks."""
    titles = ("Chips", "Tiles", "Ranks", "Cycles", "CPU seconds", "MB a rank", "Exchanges", "MB sent")
    print("".join(f"{title:>12}" for title in titles))
    same = True
    for chips, tiles, width in [(64, 1472, 1024), (1024, 16, 256)]:
        arguments, results = save_step(chips, width, {"chip.tiles": tiles}, folder), set()
        for ranks in (1, 2, 4):
            run, memory = ipusim("run", *arguments, "--threads=1", f"--outputs={folder}", ranks=ranks)
            cycles, traffic = run["cycles"]["total"], run.get("between_ranks", {"exchanges": 0, "bytes": 0})
            results.add((cycles, (folder / "output_0.npy").read_bytes()))
            print(
                f"{chips:12}{tiles:12}{ranks:12}{cycles:12,}{run['device_cpu_seconds']:12.1f}{memory / 1e6:12,.0f}"
                f"{traffic['exchanges']:12,}{traffic['bytes'] / 1e6:12.1f}",
                flush=True,
            )
        same &= len(results) == 1
    print(f"The outputs and cycles are {'the same' if same else 'NOT the same'} on 1, 2 and 4 ranks.")
    return same
