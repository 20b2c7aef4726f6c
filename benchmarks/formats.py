"""Measures what each number format costs in cycles, memory and accuracy. docs/formats.md has the figures."""

import argparse
import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime

from command import ipusim
from networks import QUANTIZED_MINILM, minilm

PRECISIONS = ("f32", "f16", "bf16", "fp8", "int8", "int4")
#: By batch: how many times as fast fp8 made ResNet-50 on a C600.
SILICON = {4: 1.13, 32: 1.39}


def formats_of_minilm(folder: Path) -> None:
    model = minilm()
    expected = onnxruntime.InferenceSession(str(model.path)).run(None, model.inputs)[0]
    cases = {precision: (model, precision) for precision in PRECISIONS}
    cases["file"] = replace(model, path=QUANTIZED_MINILM.fetch() / "onnx/model_quantized.onnx"), "f32"
    print(f"{'MiniLM':8}{'Cycles':>10}{'Fullest tile':>14}{'Error':>10}")
    for name, (one, precision) in cases.items():
        run, _ = ipusim(
            "run", *one.arguments(folder), "--config=mk2", f"--precision={precision}", f"--outputs={folder}"
        )
        error = np.linalg.norm(np.load(folder / "output_0.npy") - expected) / np.linalg.norm(expected)
        cycles = run["cycles"]["total"] - run["cycles"]["host"]
        print(f"{name:8}{cycles:10,}{run['max_tile_bytes'] / 1024:10.0f} KiB{error:10.1e}", flush=True)


def memory_of_weights(folder: Path) -> None:
    """With one short sequence, nearly all of BERT-base's memory is its weights."""
    path = str(folder / "bert.onnx")
    ipusim("generate", "bert-base", "--sequence=8", "-o", path)
    print(f"{'BERT':8}{'Cycles':>10}{'Fullest tile':>14}{'All data':>12}")
    for precision in PRECISIONS:
        options = "--random-inputs", "--config=mk2", f"--precision={precision}", f"--profile={folder}"
        run, _ = ipusim("run", path, *options)
        tiles = json.loads((folder / "profile.json").read_text())["chips"][0]["tiles"]
        data = sum(tiles["peak_bytes"]) - sum(tiles["code_bytes"])
        cycles = run["cycles"]["total"] - run["cycles"]["host"]
        print(f"{precision:8}{cycles:10,}{run['max_tile_bytes'] / 1024:10.0f} KiB{data / 1e6:9.0f} MB", flush=True)


def gains_of_fp8(folder: Path) -> None:
    path = str(folder / "resnet50.onnx")
    options = "--random-inputs", "--config=c600", "--partials=f16", "--batches=3", "--io-tiles=64"
    print(f"{'Batch':8}{'Fused':8}{'fp16':>10}{'fp8':>10}{'Gain':>8}{'Silicon':>8}")
    for batch, measured in SILICON.items():
        ipusim("generate", "resnet50", f"--batch={batch}", "--images=f16", "-o", path)
        for fused, more in (("yes", ()), ("no", ("--without=fuse_elementwise",))):
            half, eight = (
                batch * ipusim("run", path, *options, *more, f"--precision={precision}")[0]["batches_per_second"]
                for precision in ("f16", "fp8")
            )
            print(f"{batch:<8}{fused:8}{half:10,.0f}{eight:10,.0f}{eight / half:8.2f}{measured:8.2f}", flush=True)


def main() -> int:
    parts = {"minilm": formats_of_minilm, "memory": memory_of_weights, "fp8": gains_of_fp8}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as folder:
        for name in [only] if only else parts:
            parts[name](Path(folder))
    return 0


if __name__ == "__main__":
    sys.exit(main())
