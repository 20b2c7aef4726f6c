"""Runs MiniLM in each number format on mk2, and ResNet-50 in fp16 and fp8 on c600. docs/formats.md has the figures."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

from command import ipusim
from networks import minilm

#: By batch: the I/O tiles of the published run, and how many times as fast fp8 was than fp16 on silicon.
SILICON = {4: (64, 1.13), 32: (64, 1.39)}


def formats_of_minilm(folder: Path) -> None:
    model = minilm()
    expected = onnxruntime.InferenceSession(str(model.path)).run(None, model.inputs)[0]
    print(f"{'MiniLM':8}{'Cycles':>10}{'Executable':>14}{'Fullest tile':>14}{'Error':>10}")
    for precision in ("f32", "f16", "bf16", "fp8", "int8", "int4"):
        options = *model.arguments(folder), "--config=mk2", f"--precision={precision}"
        run, _ = ipusim("run", *options, f"--outputs={folder}")
        ipusim("compile", *options, "-o", str(folder / "model.ipux"))
        error = np.linalg.norm(np.load(folder / "output_0.npy") - expected) / np.linalg.norm(expected)
        cycles, size = run["cycles"]["total"] - run["cycles"]["host"], (folder / "model.ipux").stat().st_size
        print(f"{precision:8}{cycles:10,}{size / 1e6:11.1f} MB{run['max_tile_bytes'] / 1024:10.0f} KiB{error:10.1e}")


def gains_of_fp8(folder: Path) -> None:
    path = str(folder / "resnet50.onnx")
    print(f"{'Batch':8}{'fp16':>10}{'fp8':>10}{'Gain':>8}{'Silicon':>8}")
    for batch, (io_tiles, measured) in SILICON.items():
        ipusim("generate", "resnet50", f"--batch={batch}", "--images=f16", "-o", path)
        options = "--random-inputs", "--config=c600", "--partials=f16", "--batches=3", f"--io-tiles={io_tiles}"
        half, eight = (
            batch * ipusim("run", path, *options, f"--precision={precision}")[0]["batches_per_second"]
            for precision in ("f16", "fp8")
        )
        print(f"{batch:<8}{half:10,.0f}{eight:10,.0f}{eight / half:8.2f}{measured:8.2f}", flush=True)


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        formats_of_minilm(Path(name))
        gains_of_fp8(Path(name))
    return 0


if __name__ == "__main__":
    sys.exit(main())
