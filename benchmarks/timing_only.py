"""Sets timing-only runs against full ones: their cycles, and their speed."""

import os
import time
from pathlib import Path

import numpy as np
import onnxruntime

from command import ipusim
from models import generated, reference_seconds
from networks import Model, minilm, resnet


def bert_large(folder: Path) -> Model:
    ipusim("generate", "bert-large", "--batch=18", "-o", str(path := folder / "bert-large.onnx"))
    tokens = np.random.default_rng(0).integers(1000, 30000, (18, 128))
    text = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
    return Model("BERT-large x 18", path, text)


def measure(model: Model, options: list[str], folder: Path) -> bool:
    """Prints a row, and says whether the cycles are the same."""
    runs = []
    for mode in ([], ["--timing-only"]):
        start = time.perf_counter()
        run, memory = ipusim("run", *model.arguments(folder), *options, *mode, "--iterations=3")
        runs.append((run["cycles"], run["wall_seconds"]["run"], time.perf_counter() - start, memory / 1e6))
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = len(os.sched_getaffinity(0))
    reference = reference_seconds(onnxruntime.InferenceSession(str(model.path), settings), model)
    (cycles, *full), (timed_cycles, *timed) = runs
    figures = (figure for pair in zip(full, timed, strict=True) for figure in pair)
    print(f"{model.name:16}{cycles['total']:12,}{reference:12.3f}" + "".join(f"{x:12.2f}" for x in figures), flush=True)
    return bool(cycles == timed_cycles)


def compare(folder: Path, config: str) -> bool:
    """Whether all the cycles are the same."""
    titles = ("Cycles", "onnxruntime", "Full run", "Timing-only", "Command", "Timing-only", "MB", "Timing-only")
    print(" " * 16 + "".join(f"{title:>12}" for title in titles))
    same = [measure(model, [f"--config={config}"], folder) for model in (minilm(), resnet(), *generated(folder))]
    same.append(measure(bert_large(folder), ["--config=c600", "--precision=f16", "--partials=f16"], folder))
    print(f"Timing-only cycles are {'the same' if all(same) else 'NOT the same'} as full ones.")
    return all(same)
