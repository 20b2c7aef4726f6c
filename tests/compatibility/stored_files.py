"""Writes a small file of each kind that ipusim stores, and reads such files back.

At a release, `stored_files.py FOLDER` is run with that release's Python package. It writes the files, and in
expected.json what the release itself made of them. test_releases.py reads them with the same functions, and compares.
"""

import csv
import importlib
import inspect
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from regression_model import Regression

import ipusim.torch as poptorch
from ipusim import _core

BLOCKS = ["sync", "exchange", "amp"]
MODULES = ["ipusim", "ipusim.data", "ipusim.feeds", "ipusim.ir", "ipusim.ir.ops", "ipusim.torch", "ipusim.torch.optim"]
#: The larger message does not fit in a tile, so the folder has failed points too.
SWEEP = """\
bench: transfer
config: machine.yaml
machine:
  exchange.bytes_per_cycle: [4, 8]
parameters: {from: "0:0", to: "0:5", bytes: [256, 16777216]}
"""
BATCH = torch.arange(-16, 16).reshape(8, 4) / 4


def output_of(folder: Path, *words: object) -> str:
    """Runs ipusim in the folder, so that the files that it writes hold only relative paths."""
    command = [_core.program_folder() / "ipusim", *map(str, words)]
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True, timeout=300).stdout


def json_of(folder: Path, *words: object) -> Any:
    return json.loads(output_of(folder, *words, "--json"))


def write_command_files(folder: Path, scratch: Path) -> None:
    sizes = ["--layers=1", "--width=8", "--heads=1", "--sequence=2", "--batch=2"]
    output_of(scratch, "generate", "transformer", *sizes, "-o", "model.onnx")
    model = ["model.onnx", "--replicas=2"]
    machine = ["--config=small", "--set=chip.tiles=8", "--set=chip.clock=1 GHz"]
    recorded = [f"--set=rtl.{block}=lockstep" for block in BLOCKS]
    output_of(scratch, "run", *model, *machine, "--random-inputs", *recorded, "--set=rtl.record=.")
    for block in BLOCKS:
        header, *transactions = min(scratch.glob(f"{block}-*.jsonl")).read_text().splitlines(keepends=True)
        (folder / f"{block}.jsonl").write_text("".join([header, *transactions[:12]]))
    # A recording spells out every key of its machine, so this file does not depend on the shipped machines.
    (folder / "machine.yaml").write_text(json.loads(header)["machine"])

    output_of(scratch, "compile", *model, *machine, "-o", folder / "program.ipux")
    np.save(folder / "input.npy", np.arange(64, dtype=np.float32).reshape(4, 2, 8) % 7 / 4)
    output_of(folder, "run", "program.ipux", "--config=machine.yaml", "--input=x=input.npy", "--profile", scratch)
    shutil.copy(scratch / "profile.json", folder)

    (folder / "sweep.yaml").write_text(SWEEP)
    output_of(folder, "sweep", "sweep.yaml")


def write_exported_model(folder: Path) -> None:
    """It has trained for one call, so that the optimizer and the random generators have state to lose."""
    torch.manual_seed(0)
    model = Regression()
    options = poptorch.Options().useMachine("small").randomSeed(1).deviceIterations(2)
    trainer = poptorch.trainingModel(model, options, poptorch.optim.AdamW(model.parameters(), lr=0.01))
    trainer(BATCH, BATCH[:, :1])
    trainer.save(folder / "model.poptorch")
    trainer.destroy()


def read_executable(folder: Path) -> Any:
    run = json_of(folder, "run", "program.ipux", "--config=machine.yaml", "--input=x=input.npy", "--outputs=outputs")
    counts = ["cycles", "simulated_seconds", "instructions", "syncs", "exchange_bytes", "tiles_used", "chips"]
    return {"output": np.load(folder / "outputs/output_0.npy").tobytes().hex(), **{key: run[key] for key in counts}}


def read_exported_model(folder: Path) -> Any:
    results = {}
    for trusted in (False, True):
        trainer = poptorch.load(folder / "model.poptorch", trusted=trusted)
        losses = [trainer(BATCH, BATCH[:, :1])[1].item() for _ in range(2)]
        results["trusted" if trusted else "untrusted"] = {
            "class": type(trainer.model).__name__,
            "losses": losses,
            "cycles": trainer.cycleCount(),
            "last weights": trainer.model.state_dict()["layers.3.weight"].tolist(),
        }
        trainer.destroy()
    return results


def read_profile(folder: Path) -> Any:
    """Which of the profile's ops, and whether its total, have reached the page."""
    output_of(folder, "report", "profile.json", "--compare=profile.json", "-o", "report.html")
    page = (folder / "report.html").read_text().replace("\\/", "/")
    profile = json.loads((folder / "profile.json").read_text())
    texts = [str(profile["cycles"]["total"]), *sorted({op["name"] for op in profile["ops"]})]
    return {text: text in page for text in texts}


def read_recordings(folder: Path) -> Any:
    return {block: json_of(folder, "replay", f"{block}.jsonl") for block in BLOCKS}


def read_sweep(folder: Path) -> Any:
    """A point's file is named for the programs that ran it, so another build of ipusim runs every point again."""
    output_of(folder, "sweep", "sweep.yaml")
    rows = csv.DictReader((folder / "sweep-results/results.csv").read_text().splitlines())
    return {f"row {n}": {**row, "reason": bool(row["reason"])} for n, row in enumerate(rows)}


def read_options(folder: Path, *command: str) -> Any:
    """The options and subcommands that --help lists, as a tree."""
    options, _, rest = output_of(folder, *command, "--help").partition("\nSubcommands:\n")
    names = ",".join(re.findall(r"(?m)^  (-[-\w,]+)", options)).split(",")
    subcommands = re.findall(r"(?m)^  (\w\S*)", rest.partition("\n\n")[0])
    return dict.fromkeys(names, True) | {name: read_options(folder, *command, name) for name in subcommands}


def read_python_names(_: Path) -> Any:
    """Each public function and class, and each class's members, with the names of their parameters."""

    def is_ours(value: object) -> bool:
        return str(getattr(value, "__module__", "")).startswith("ipusim")

    def parameters_of(value: object) -> list[str]:
        return list(inspect.signature(value).parameters) if inspect.isfunction(value) else []

    names = {}
    for module in map(importlib.import_module, MODULES):
        defined = [name for name, value in vars(module).items() if is_ours(value) and not name.startswith("_")]
        for name in getattr(module, "__all__", defined):
            value = getattr(module, name)
            names[f"{module.__name__}.{name}"] = parameters_of(value)
            for owner in filter(is_ours, reversed(getattr(value, "__mro__", ()))):
                for member, definition in vars(owner).items():
                    if member == "__init__" or not member.startswith("_"):
                        names[f"{module.__name__}.{name}.{member}"] = parameters_of(definition)
    return {name: " ".join(parameters) for name, parameters in sorted(names.items())}


#: Each is given a copy of a release's folder, which it may change.
READERS: dict[str, Callable[[Path], Any]] = {
    "executable": read_executable,
    "exported_model": read_exported_model,
    "profile": read_profile,
    "recordings": read_recordings,
    "sweep": read_sweep,
    "options": read_options,
    "python_names": read_python_names,
}


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        write_command_files(folder, Path(scratch))
        write_exported_model(folder)
        copy = shutil.copytree(folder, Path(scratch, "copy"))
        expected = {kind: read(copy) for kind, read in READERS.items()}
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
