"""Runs networks on the simulator and on onnxruntime, and prints the comparison."""

import os
import re
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np
import onnxruntime

from command import IPUSIM, ipusim, peak_bytes
from networks import Model, minilm, resnet

TOLERANCE = 1e-3
#: The two programs take so many turns each, so that both meet the same changes in the host's speed.
TURNS = 5


def generated(folder: Path) -> list[Model]:
    """ViT-B/16 and BERT-base, with random weights."""
    rng, vit, bert = np.random.default_rng(0), folder / "vit.onnx", folder / "bert.onnx"
    ipusim("generate", "vit-b16", "-o", str(vit))
    ipusim("generate", "bert-base", "--batch=16", "-o", str(bert))
    tokens = rng.integers(1000, 30000, (16, 128))
    text = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
    image = {"pixel_values": rng.standard_normal((1, 3, 224, 224), dtype=np.float32)}
    return [Model("ViT-B/16", vit, image), Model("BERT-base x 16", bert, text)]


def reference_seconds(session: onnxruntime.InferenceSession, model: Model) -> float:
    """The median of the inferences that fit in a second, and of at least three."""
    seconds: list[float] = []
    while len(seconds) < 3 or sum(seconds) < 1:
        start = time.perf_counter()
        session.run(None, model.inputs)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def measure(model: Model, config: str, folder: Path) -> tuple[dict[str, str], bool]:
    threads, program = len(os.sched_getaffinity(0)), str(folder / "model.ipux")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(str(model.path), options)
    source, *common = *model.arguments(folder), f"--config={config}"
    compiled, _ = ipusim("compile", source, *common, "--print=lower", f"--output={program}")
    start = time.perf_counter()
    run, memory = ipusim("run", source, *common, f"--outputs={folder}")
    first_result = time.perf_counter() - start
    alone, _ = ipusim("run", program, *common, "--iterations=3", "--threads=1", f"--outputs={folder / 'alone'}")
    ours, theirs = [], []
    for _ in range(TURNS):
        theirs.append(reference_seconds(session, model))
        ours.append(ipusim("run", program, *common, "--iterations=3")[0]["wall_seconds"]["run"])
    ratios = np.divide(ours, theirs)

    output, expected = np.load(folder / "output_0.npy"), session.run(None, model.inputs)[0]
    error = np.abs(output - expected).max() / np.abs(expected).max()
    same = alone["cycles"] == run["cycles"] and np.load(folder / "alone/output_0.npy").tobytes() == output.tobytes()
    tiles = [int(count) for count in re.findall(r"matrix_nest on (\d+) tiles", compiled["listing"])]
    return {
        "Error, over the largest output": f"{error:.1e}",
        "Cycles, host transfers apart": f"{run['cycles']['total'] - run['cycles']['host']:,}",
        "Cycles of host transfers": f"{run['cycles']['host']:,}",
        "Tiles of a matmul or convolution": f"{min(tiles):,} to {max(tiles):,}",
        "Compiling": f"{run['wall_seconds']['compile']:.1f} s",
        "From the start to the first result": f"{first_result:.1f} s",
        "One inference": f"{np.median(ours):.2f} s",
        "The same in onnxruntime": f"{np.median(theirs):.3f} s",
        "Times onnxruntime (least to most)": f"{np.median(ratios):.1f} ({ratios.min():.1f} to {ratios.max():.1f})",
        f"Speed-up of {threads} threads over 1": f"{alone['wall_seconds']['run'] / np.median(ours):.2f}",
        "Same bits and cycles on both": "yes" if same else "NO",
        "Peak memory of all processes": f"{memory / 1e6:,.0f} MB",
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
    models = [minilm(), resnet(), *generated(folder)]
    columns, right = zip(*(measure(model, config, folder) for model in models), strict=True)
    print(f"{'':36}" + "".join(f"{model.name:>22}" for model in models))
    for row in columns[0]:
        print(f"{row:36}" + "".join(f"{column[row]:>22}" for column in columns))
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
    model, blocks = minilm(), ["sync", "exchange", "amp", "vector"]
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
