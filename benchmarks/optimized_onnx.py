"""Runs MiniLM as onnxruntime's optimiser and quantisers write it, and prints each form's cycles, memory and error."""

import logging
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import DefaultWeightOnlyQuantConfig, MatMulNBitsQuantizer
from onnxruntime.transformers.optimizer import optimize_model

from command import ipusim
from networks import minilm

ONNX_FLOAT = 1


def write_forms(source: Path, folder: Path) -> dict[str, tuple[Path, float]]:
    """Each form's file, and the error that it may have. An activation of 8 bits may round either way."""
    fused, four, eight = (folder / f"{name}.onnx" for name in ("fused", "four", "eight"))
    optimize_model(str(source), "bert", num_heads=12, hidden_size=384, opt_level=0).save_model_to_file(str(fused))
    settings = DefaultWeightOnlyQuantConfig(block_size=32, op_types_to_quantize=("MatMul",))
    quantizer = MatMulNBitsQuantizer(str(source), algo_config=settings)
    quantizer.process()
    quantizer.model.save_model_to_file(str(four))
    quantize_dynamic(fused, eight, reduce_range=True, extra_options={"DefaultTensorType": ONNX_FLOAT})
    return {
        "As exported": (source, 1e-4),
        "Fused by the transformer optimiser": (fused, 1e-4),
        "With 4-bit weights, in blocks of 32": (four, 1e-4),
        "Fused, and quantised dynamically to 8 bits": (eight, 0.1),
    }


def main() -> int:
    logging.disable(logging.WARNING)
    model, right = minilm(), True
    print(f"{'':44}{'Cycles':>10}{'Fullest tile':>14}{'Error':>10}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for form, (path, tolerance) in write_forms(model.path, folder).items():
            run, _ = ipusim("run", *replace(model, path=path).arguments(folder), "--config=mk2", f"--outputs={folder}")
            expected = onnxruntime.InferenceSession(str(path)).run(None, model.inputs)[0]
            error = np.abs(np.load(folder / "output_0.npy") - expected).max() / np.abs(expected).max()
            cycles = run["cycles"]["total"] - run["cycles"]["host"]
            print(f"{form:44}{cycles:10,}{run['max_tile_bytes'] / 1024:10.0f} KiB{error:10.1e}", flush=True)
            right &= bool(error <= tolerance)
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
