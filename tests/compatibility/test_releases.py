"""The files that each release wrote still open and give the same results, and its options and Python names remain."""

import functools
import importlib
import inspect
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest
from stored_files import MODULES, READERS, json_of

HERE = Path(__file__).parent
TIMING_KEYS = {"cycles", "seconds", "simulated_seconds", "bytes_per_second"}


@pytest.fixture(params=sorted(HERE.glob("releases/*")), ids=lambda folder: folder.name)
def release(request: pytest.FixtureRequest, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.delenv("IPUSIM_CONFIG", raising=False)
    return shutil.copytree(request.param, tmp_path / "release")


def expected_of(release: Path, kind: str) -> Any:
    return json.loads((release / "expected.json").read_text())[kind]


def without_additions(actual: Any, expected: Any) -> Any:
    """Leaves out the keys that the release did not have, since a later version may add any."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: without_additions(value, expected[key]) for key, value in actual.items() if key in expected}
    return actual


def without_timing(figures: Any) -> Any:
    """Leaves out what follows from the model's timing, which a later version may correct."""
    if isinstance(figures, dict):
        return {key: without_timing(value) for key, value in figures.items() if key not in TIMING_KEYS}
    return figures


@pytest.mark.parametrize("kind", [kind for kind in READERS if kind != "python_names"])
def test_it_reads_as_it_did_in_the_release(release: Path, kind: str) -> None:
    expected = without_timing(expected_of(release, kind))
    assert without_additions(READERS[kind](release), expected) == expected


def test_an_executable_keeps_its_cycles_on_one_chip_of_its_own_machine(release: Path) -> None:
    """Of the keys that the first release's machine lacks, only one has a default that slows a chip's old code."""
    machine = release / "machine.yaml"
    if "sync.island_cycles" not in machine.read_text():
        machine.write_text(machine.read_text() + "sync.island_cycles: 0\n")
    expected = expected_of(release, "executable")
    assert without_additions(READERS["executable"](release), expected) == expected


def test_python_names_remain_and_their_parameters_keep_their_places(release: Path) -> None:
    for module in MODULES:
        importlib.import_module(module)
    changed = {}
    for name, parameters in expected_of(release, "python_names").items():
        try:
            value = functools.reduce(inspect.getattr_static, name.split(".")[1:], sys.modules["ipusim"])
        except AttributeError:
            changed[name] = "it is gone"
            continue
        if parameters:
            present = inspect.signature(value).parameters
            now, placed = " ".join(present), parameters.split()
            # What takes any other keywords has no place, so named parameters may be added before it.
            if placed[-1] in present and present[placed[-1]].kind == inspect.Parameter.VAR_KEYWORD:
                placed.pop()
            if list(present)[: len(placed)] != placed:
                changed[name] = f"it took ({parameters}), and takes ({now})"
    assert changed == {}


def test_a_sweep_resumes_from_the_points_of_the_release(release: Path) -> None:
    """Points are named for the programs that ran them, so the old files are given the names that these programs use."""
    points = release / "sweep-results/points"

    def slowest_last() -> list[Path]:
        return sorted(points.iterdir(), key=lambda point: json.loads(point.read_text())["figures"].get("cycles", 0))

    old_points = [point.read_text() for point in slowest_last()]
    shutil.rmtree(points)
    count = json_of(release, "sweep", "sweep.yaml")["points"]
    for point, text in zip(slowest_last(), old_points, strict=True):
        point.write_text(text)
    assert json_of(release, "sweep", "sweep.yaml")["reused"] == count
    expected = expected_of(release, "sweep")
    assert without_additions(READERS["sweep"](release), expected) == expected


def test_the_python_example_learns_digits(release: Path) -> None:
    subprocess.run(["tar", "-xzf", "examples.tar.gz"], cwd=release, check=True)
    for data in (HERE.parents[1] / "examples/digits").glob("*.npy"):
        shutil.copy(data, release / "examples/digits")
    command = [sys.executable, release / "examples/python/digits.py", release / "out"]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=600).stdout
    assert int(output.partition("test accuracy ")[2].partition("%")[0]) >= 90
