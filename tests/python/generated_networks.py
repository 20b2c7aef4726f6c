"""Networks from `ipusim generate`, and the memory that their ONNX graphs ask for."""

import json
import math
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import onnx

from ipusim import _core

Parameters = dict[str, object]


def ipusim(*words: object) -> Any:
    """The command's JSON, which has an `error` if it failed."""
    command = [str(word) for word in (_core.program_folder() / "ipusim", *words, "--json")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    print(done.stderr, end="", file=sys.stderr)
    assert done.returncode >= 0, "a signal ended it"
    return json.loads(done.stdout) | {"stderr": done.stderr}


def generate(kind: str, parameters: Parameters, path: Path) -> Path:
    result = ipusim("generate", kind, *(f"--{name}={value}" for name, value in parameters.items()), "-o", path)
    assert "error" not in result, result
    return path


def _bytes_of(element: int, extents: Any) -> int:
    return int(onnx.helper.tensor_dtype_to_np_dtype(element).itemsize * math.prod(extents))


def needs(path: Path) -> tuple[int, list[int]]:
    """The bytes of the weights, and of the values that are live at each node, with its inputs and outputs."""
    model = onnx.load(path)
    weights = sum(_bytes_of(weight.data_type, weight.dims) for weight in model.graph.initializer)
    for weight in model.graph.initializer:
        weight.ClearField("raw_data")
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True).graph
    types = {value.name: value.type.tensor_type for value in (*graph.input, *graph.value_info, *graph.output)}
    assert all(extent.dim_value > 0 for one in types.values() for extent in one.shape.dim)
    sizes = {name: _bytes_of(one.elem_type, [dim.dim_value for dim in one.shape.dim]) for name, one in types.items()}
    last_use = {name: index for index, node in enumerate(graph.node) for name in node.input}
    last_use |= {value.name: len(graph.node) for value in graph.output}
    live, totals = {value.name for value in graph.input}, []
    for index, node in enumerate(graph.node):
        live |= set(node.output)
        totals.append(sum(sizes[name] for name in live))
        live = {name for name in live if last_use.get(name, index) > index}
    return weights, totals


@dataclass
class Network:
    kind: str
    parameters: Parameters
    weight_bytes: int
    #: For each node, the live bytes at a batch of 1, and what each further sample adds.
    live_bytes: list[tuple[int, int]]

    @classmethod
    def measured(cls, kind: str, parameters: Parameters, path: Path) -> "Network":
        (weights, one), (_, two) = (needs(generate(kind, parameters | {"batch": n}, path)) for n in (1, 2))
        return cls(kind, parameters, weights, [(first, second - first) for first, second in zip(one, two, strict=True)])

    def bytes_at(self, batch: int) -> int:
        return self.weight_bytes + max(first + each * (batch - 1) for first, each in self.live_bytes)

    def largest_batch(self, limit: float) -> int:
        """It is 0 if even one sample needs more than `limit` bytes."""
        further = min((limit - self.weight_bytes - first) // each for first, each in self.live_bytes if each > 0)
        return max(int(further) + 1, 0)


def _random_transformer(random: Random, weights: float) -> tuple[str, Parameters]:
    kind, layers = random.choice(["transformer", "bert-base", "vit-b16"]), random.randint(1, 6)
    # A layer has about twelve times the square of its width in weights.
    width = math.sqrt(weights / 12 / layers)
    depth = random.choice([size for size in (8, 16, 32, 64) if 2 * size <= max(width, 16)])
    heads = max(int(width / depth), 1)
    parameters: Parameters = {"layers": layers, "width": heads * depth, "heads": heads}
    if kind == "vit-b16":
        patch = random.choice([4, 8, 16])
        return kind, parameters | {"patch": patch, "image": patch * random.randint(3, 14), "classes": 100}
    parameters["sequence"] = random.choice([16, 50, 64, 128, 200, 256])
    return kind, parameters | ({"vocabulary": heads * depth} if kind == "bert-base" else {})


def _random_resnet(random: Random, weights: float) -> tuple[str, Parameters]:
    depths = [random.randint(1, 3) for _ in range(random.randint(2, 4))]
    # A block has about 17 times the square of its inner width in weights, and a stage's shortcut 8 times.
    width = math.sqrt(weights / sum((17 * depth + 8) * 4**stage for stage, depth in enumerate(depths)))
    image = random.choice([32, 50, 64, 96, 128, 224])
    return "resnet50", {
        "depths": ",".join(map(str, depths)),
        "width": max(int(width), 2),
        "image": image,
        "classes": 10,
    }


def random_network(seed: int, limit: float, path: Path) -> Network:
    """One of which a sample fits in `limit` bytes. Its weights take from a twentieth to nine tenths of those."""
    random = Random(seed)
    while True:
        element = random.choice([2, 2, 4])
        weights = random.uniform(0.05, 0.9) * limit / element
        kind, parameters = (_random_resnet if seed % 3 == 0 else _random_transformer)(random, weights)
        network = Network.measured(kind, parameters | {"type": f"f{8 * element}", "seed": seed}, path)
        if network.largest_batch(limit) > 0:
            return network


def failure_to_fit(network: Network, batch: int, path: Path, *machine: str) -> str:
    """The compiler's error, or an empty string if it compiles the network."""
    generate(network.kind, network.parameters | {"batch": batch}, path)
    return str(ipusim("compile", path, "-o", path.with_suffix(".ipux"), *machine).get("error", ""))
