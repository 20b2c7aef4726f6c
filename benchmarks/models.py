"""Fetches MiniLM and ResNet-50, runs them on the simulator and on onnxruntime, and prints the comparison.

Run it through benchmarks/models, which installs what it needs. It exits with 1 if an output is wrong.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[1]
IPUSIM = str(ROOT / "build/bin/ipusim")
TOLERANCE = 1e-3


@dataclass
class Model:
    name: str
    path: Path
    inputs: dict[str, NDArray[Any]]


def minilm() -> Model:
    tokens = np.random.default_rng(0).integers(1000, 30000, (1, 128))
    inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
    return Model("MiniLM-L6", Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")), inputs)


def resnet() -> Model:
    image = np.random.default_rng(0).standard_normal((1, 3, 224, 224), dtype=np.float32)
    path = ROOT / "build/resnet-50.onnx"
    if not path.exists():
        import torch
        from transformers import AutoModelForImageClassification

        network = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50", return_dict=False).eval()
        torch.onnx.export(network, (torch.from_numpy(image),), str(path), input_names=["image"], dynamo=False)
    return Model("ResNet-50", path, {"image": image})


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


def peak_bytes(pid: int) -> dict[int, int]:
    """The peak resident memory so far of a process and of each of its children."""
    try:
        peaks = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return {}
    found = {pid: 1024 * int(peaks[0])} if peaks else {}
    for child in children:
        found |= peak_bytes(int(child))
    return found


def ipusim(*arguments: str) -> tuple[dict[str, Any], int]:
    """A command's JSON, and the sum of its processes' peak memory."""
    peaks: dict[int, int] = {}
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen([IPUSIM, *arguments, "--json"], stdout=output)
        while process.poll() is None:
            peaks |= peak_bytes(process.pid)
            time.sleep(0.1)
        if process.returncode != 0:
            sys.exit(process.returncode)
        output.seek(0)
        return json.load(output), sum(peaks.values())


def measure(model: Model, config: str, folder: Path) -> tuple[dict[str, str], bool]:
    threads = len(os.sched_getaffinity(0))
    common = [str(model.path), f"--config={config}"]
    for name, value in model.inputs.items():
        np.save(folder / f"{name}.npy", value)
        common.append(f"--input={name}={folder / name}.npy")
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", default="mk2", help="the machine (default: mk2)")
    config = parser.parse_args().config
    models = [minilm(), resnet()]
    with tempfile.TemporaryDirectory() as folder:
        columns, right = zip(*(measure(model, config, Path(folder)) for model in models), strict=True)
        print(f"{'':36}" + "".join(f"{model.name:>18}" for model in models))
        for row in columns[0]:
            print(f"{row:36}" + "".join(f"{column[row]:>18}" for column in columns))
        print(idle_device(config, Path(folder)))
    return 0 if all(right) else 1


if __name__ == "__main__":
    sys.exit(main())
