"""The rows of `ipusim validate --networks`, through PyTorch: Hugging Face's default models, with random weights.

tools/setup --tests && .venv/bin/python benchmarks/networks_pytorch.py [--json] [--compile-only] [PART_OF_AN_ID]...
"""

import argparse
import csv
import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import torch
import transformers

import ipusim
import ipusim.torch as poptorch

ROWS = Path(__file__).resolve().parents[1] / "tools/bench/networks.csv"
TOKENS = 128
#: The host runs this many of the samples, in float32, to check the device's results.
CHECKED = 2


def network(name: str) -> Any:
    """In float16. It is built that way, so that no float32 copy adds to the peak of memory."""
    library: Any = transformers
    large = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096}
    kind, config = {
        "resnet50": (library.AutoModelForImageClassification, library.ResNetConfig(num_labels=1000)),
        "vit-b16": (library.AutoModelForImageClassification, library.ViTConfig(num_labels=1000)),
        "bert-base": (library.AutoModelForQuestionAnswering, library.BertConfig()),
        "bert-large": (library.AutoModelForQuestionAnswering, library.BertConfig(**large)),
    }[name]
    model = kind.from_config(config, dtype=torch.half).eval().half().requires_grad_(False)
    # Fresh batch norms normalise nothing, so each block would double the variance. In a trained network they do.
    for parameter_name, parameter in model.named_parameters():
        if parameter_name.endswith("layer.2.normalization.weight"):
            parameter.fill_(0.25)
    return model


def inputs_of(name: str, samples: int) -> dict[str, torch.Tensor]:
    if not name.startswith("bert"):
        return {"pixel_values": torch.randn(samples, 3, 224, 224, dtype=torch.half)}
    ids = torch.randint(30000, (samples, TOKENS))
    mask = torch.arange(TOKENS) < torch.randint(TOKENS // 2, TOKENS + 1, (samples, 1))
    return {"input_ids": ids, "attention_mask": mask.long(), "token_type_ids": torch.zeros_like(ids)}


def error_against_host(model: Any, inputs: dict[str, torch.Tensor], found: Any) -> float:
    """The largest difference in the last samples, as a share of the largest value. It converts the model to float32."""
    last = {name: value[-CHECKED:] for name, value in inputs.items()}
    expected = model.float()(**{name: x.float() if x.is_floating_point() else x for name, x in last.items()})
    return max(
        float((found[name][-CHECKED:] - value).abs().max() / value.abs().max()) for name, value in expected.items()
    )


def measure(row: dict[str, str], runs: bool) -> dict[str, Any]:
    torch.manual_seed(0)
    batch, io_tiles = int(row["batch"]), int(row["io_tiles"])
    # Two batches give one interval between outputs. I/O tiles are one more stage, which takes one more batch to fill.
    iterations = 3 if io_tiles else 2
    options = poptorch.Options().useMachine("c600").deviceIterations(iterations)
    options.connectionType(poptorch.ConnectionType.OnDemand)
    options.Precision.setPartialsType(torch.half)
    options.TensorLocations.numIOTiles(io_tiles)
    model, inputs = network(row["network"]), inputs_of(row["network"], batch * iterations)
    executor = poptorch.inferenceModel(model, options)

    start = time.perf_counter()
    executor.compile(**inputs)
    result: dict[str, Any] = {
        "compile_seconds": time.perf_counter() - start,
        "peak_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    }
    if runs:
        found = executor(**inputs)
        result["model"] = batch * executor.getThroughput()
        result["error"] = result["model"] / float(row["samples_per_second"]) - 1
        executor.destroy()
        result["output_error"] = error_against_host(model, inputs, found)
    return result


def in_own_process(row: dict[str, str], runs: bool) -> dict[str, Any]:
    """A process's peak of memory never falls, so each row needs a new one."""
    command = [sys.executable, __file__, f"--row={row['id']}", *([] if runs else ["--compile-only"])]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    found = json.loads(done.stdout) if done.returncode == 0 else {"failure": f"it ended with status {done.returncode}"}
    return {"id": row["id"], "measured": float(row["samples_per_second"]), **found}


def line_for(point: dict[str, Any]) -> str:
    if "failure" in point:
        return f"{point['id']}: {point['failure']}"
    line = f"{point['id']}: compiles in {point['compile_seconds']:.1f} s and {point['peak_bytes'] / 1e9:.1f} GB"
    if "model" not in point:
        return line
    rate = f"{point['model']:,.0f} samples a second, {point['error']:+.1%} from silicon's {point['measured']:,.0f}"
    return f"{line}; {rate}; outputs differ by {point['output_error']:.1e} of the largest"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run only the rows whose ids contain one of these")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--compile-only", action="store_true", help="measure the compiler alone")
    parser.add_argument("--row", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    rows = {row["id"]: row for row in csv.DictReader(ROWS.read_text().splitlines())}
    if arguments.row:
        try:
            print(json.dumps(measure(rows[arguments.row], not arguments.compile_only)))
        except ipusim.Error as error:
            print(json.dumps({"failure": str(error)}))
        return 0

    chosen = [row for name, row in rows.items() if any(part in name for part in arguments.only or [""])]
    if not chosen:
        parser.error(f"no row has such an id; there are {', '.join(rows)}")
    points = []
    for row in chosen:
        points.append(in_own_process(row, not arguments.compile_only))
        if not arguments.json:
            print(line_for(points[-1]), flush=True)
    if arguments.json:
        print(json.dumps({"points": points}))
    return int(any("failure" in point for point in points))


if __name__ == "__main__":
    sys.exit(main())
