"""How compiling for mk2 grows with the size of a sort, a scatter or a recurrence, through ONNX and through PyTorch.

tools/setup --tests && .venv/bin/python benchmarks/growth.py [--run] [--front-end onnx|pytorch] [CASE...]

Each case is compiled at two sizes, ten times apart, in a process of its own. The seconds are those of the CPU, so a
busy host changes them little. The memory is the process's peak, which for PyTorch includes PyTorch itself.
"""

import argparse
import importlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from command import IPUSIM

Arrays = dict[str, NDArray[Any]]
RANDOM = np.random.default_rng(0)
HIDDEN = 256


@dataclass
class Model:
    """One ONNX node, which takes the inputs and then the weights, and a function of PyTorch's that does the same."""

    operator: str
    inputs: Arrays
    function: Callable[[Any], Callable[..., Any]]
    weights: Arrays = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1


def floats(*shape: int) -> NDArray[Any]:
    return RANDOM.uniform(-0.1, 0.1, shape).astype(np.float32)


def top(rows: int, length: int, k: int) -> Model:
    return Model("TopK", {"x": floats(rows, length)}, lambda _: lambda x: x.topk(k), {"k": np.array([k])}, outputs=2)


def scatter(*shape: int) -> Model:
    inputs = {"x": floats(*shape), "indices": RANDOM.integers(shape[-1], size=shape), "updates": floats(*shape)}
    attributes = {"axis": -1, "reduction": "add"}
    return Model("ScatterElements", inputs, lambda _: lambda x, i, u: x.scatter_add(-1, i, u), attributes=attributes)


def scatter_rows(rows: int) -> Model:
    indices = RANDOM.permutation(rows)[: rows // 10, None]
    inputs = {"x": floats(rows, 64), "indices": indices, "updates": floats(rows // 10, 64)}
    return Model("ScatterND", inputs, lambda _: lambda x, i, u: x.index_put((i[:, 0],), u))


def gather(length: int) -> Model:
    inputs = {"x": floats(length), "indices": RANDOM.integers(length, size=length)}
    return Model("Gather", inputs, lambda _: lambda x, i: x[i])


def lstm(steps: int) -> Model:
    weights = {"w": floats(1, 4 * HIDDEN, HIDDEN), "r": floats(1, 4 * HIDDEN, HIDDEN), "b": floats(1, 8 * HIDDEN)}
    inputs = {"x": floats(steps, 8, HIDDEN)}
    return Model("LSTM", inputs, lambda torch: torch.nn.LSTM(HIDDEN, HIDDEN), weights, {"hidden_size": HIDDEN})


def cumsum(length: int) -> Model:
    return Model("CumSum", {"x": floats(length)}, lambda _: lambda x: x.cumsum(0), {"axis": np.array(0)})


#: What makes each case, and its larger size.
CASES: dict[str, tuple[Callable[[int], Model], int]] = {
    "sort": (lambda length: top(1, length, length), 1_000_000),
    "sort-rows": (lambda rows: top(rows, 100, 100), 10_000),
    "top-50": (lambda length: top(8, length, 50), 50_257),
    "scatter": (scatter, 1_000_000),
    "scatter-in-rows": (lambda rows: scatter(rows, 1000), 1000),
    "scatter-of-rows": (scatter_rows, 100_000),
    "gather": (gather, 1_000_000),
    "lstm": (lstm, 1000),
    "cumsum": (cumsum, 1_000_000),
}


def usage_of(words: list[str]) -> dict[str, float]:
    """A child's peak memory starts at its parent's, so the command is started by a Python that has imported little."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    seconds, peak = map(float, subprocess.check_output([sys.executable, "-S", "-c", script, *words]).split())
    return {"seconds": seconds, "bytes": 1024 * peak}


def through_onnx(model: Model, command: str, run: bool) -> dict[str, float]:
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in model.inputs.items()
    ]
    outputs = [f"y{index}" for index in range(model.outputs)]
    node = helper.make_node(model.operator, [*model.inputs, *model.weights], outputs, **model.attributes)
    weights = [numpy_helper.from_array(value, name) for name, value in model.weights.items()]
    graph = helper.make_graph(
        [node], "case", declared, list(map(helper.make_empty_tensor_value_info, outputs)), weights
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), folder / "model.onnx")
        words = [command, "compile", f"{folder}/model.onnx", "--config=mk2", f"--output={folder}/model.ipux"]
        figures = usage_of(words)
        if run:
            for key, value in model.inputs.items():
                np.save(folder / f"{key}.npy", value)
            given = [f"--input={key}={folder}/{key}.npy" for key in model.inputs]
            cycles = json.loads(subprocess.check_output([command, "run", folder / "model.ipux", *given, "--json"]))[
                "cycles"
            ]
            figures["cycles"] = cycles["total"] - cycles["host"]
    return figures


def through_pytorch(model: Model) -> dict[str, float]:
    import torch

    import ipusim.torch as poptorch

    class Case(torch.nn.Module):
        def __init__(self, function: Callable[..., Any]) -> None:
            super().__init__()
            self.function = function

        def forward(self, *inputs: torch.Tensor) -> Any:
            return self.function(*inputs)

    # The first compilation of a process also imports much of PyTorch.
    poptorch.inferenceModel(Case(torch.neg), poptorch.Options().useMachine("small")).compile(torch.ones(1))
    executor = poptorch.inferenceModel(Case(model.function(torch)), poptorch.Options().useMachine("mk2"))
    start = time.process_time()
    executor.compile(*map(torch.from_numpy, model.inputs.values()))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"seconds": time.process_time() - start, "bytes": 1024 * peak}


def in_a_child(measure: Callable[[], dict[str, float]]) -> dict[str, float]:
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(writer, json.dumps(measure()).encode())
        except Exception as error:
            print(error, file=sys.stderr)
        os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        figures: dict[str, float] = json.loads(pipe.read() or "{}")
    os.waitpid(child, 0)
    return figures


def described(figures: dict[str, float]) -> str:
    if not figures:
        return "failed"
    cycles = f", {figures['cycles']:,} cycles" if "cycles" in figures else ""
    return f"{figures['seconds']:.2f} s, {figures['bytes'] / 1e6:.0f} MB{cycles}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--front-end", choices=["onnx", "pytorch"])
    parser.add_argument("--run", action="store_true", help="also count each ONNX model's cycles, host transfers apart")
    parser.add_argument("--command", default=IPUSIM, help="another build of ipusim, for ONNX")
    options = parser.parse_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"there is no case named {', '.join(sorted(unknown))}")

    def measure(front_end: str, name: str, size: int) -> dict[str, float]:
        make = CASES[name][0]
        if front_end == "onnx":
            return in_a_child(lambda: through_onnx(make(size), options.command, options.run))
        return in_a_child(lambda: through_pytorch(make(size)))

    for front_end in [options.front_end] if options.front_end else ["onnx", "pytorch"]:
        if front_end == "pytorch":
            # The children then share one import.
            importlib.import_module("ipusim.torch")
        for name in options.cases or CASES:
            size = CASES[name][1]
            small, large = measure(front_end, name, size // 10), measure(front_end, name, size)
            line = f"{front_end} {name}: {size // 10:,}: {described(small)}; {size:,}: {described(large)}"
            if small and large:
                line += f"; {large['seconds'] / small['seconds']:.1f} and {large['bytes'] / small['bytes']:.1f} times"
            print(line, flush=True)


if __name__ == "__main__":
    main()
