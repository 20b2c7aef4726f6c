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


@pytest.mark.parametrize("kind", [kind for kind in READERS if kind != "python_names"])
def test_it_reads_as_it_did_in_the_release(release: Path, kind: str) -> None:
    expected = expected_of(release, kind)
    assert without_additions(READERS[kind](release), expected) == expected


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
            now = " ".join(inspect.signature(value).parameters)
            if not f"{now} ".startswith(f"{parameters} "):
                changed[name] = f"it took ({parameters}), and takes ({now})"
    assert changed == {}


def test_a_sweep_resumes_from_the_points_of_the_release(release: Path) -> None:
    """Points are named for the programs that ran them, so the old files are given the names that these programs use."""
    points = release / "sweep-results/points"

    def cycles_of(point: Path) -> float | None:
        return json.loads(point.read_text())["figures"].get("cycles")

    old_points = {cycles_of(point): point.read_text() for point in points.iterdir()}
    shutil.rmtree(points)
    count = json_of(release, "sweep", "sweep.yaml")["points"]
    for point in points.iterdir():
        point.write_text(old_points[cycles_of(point)])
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
