"""The commands and the Python of the README and the manual, and the cycle counts that they quote.

The tutorials are for an installed wheel, so tests/installed runs those.
"""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import manual_pages
import pytest
import yaml
from manual_pages import LIMIT, blocks_of, output_of, script_of, text_after

from ipusim import _core

ROOT = Path(__file__).parents[2]
BIN = _core.program_folder()
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
#: A block that has one of these is left out, and what stands in for it.
ELSEWHERE = {
    "--sanitize": ".ci/run",
    "benchmarks/": "the figures, below",
    "resnet-50.onnx": "the figures, below",
    "chip-for-": "two designs of each front, below",
    "examples/cosim": "the tests compatibility.*",
    "cpack": "the test examples.packages",
    "pip ": "tests/installed",
    "tools/wheel": "the same",
    "--hostfile": "test_ranks.py, on one host",
}
#: It runs as root, in a container whose /dev/shm may be small, and must not wait for a network.
BROWSER_OPTIONS = "--no-sandbox --disable-gpu --disable-dev-shm-usage --no-proxy-server --disable-background-networking"


@pytest.fixture(autouse=True)
def own_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("IPUSIM_") and name != "IPUSIM_CONFIG"]:
        monkeypatch.delenv(name)


def commands_of(page):
    return "".join(block for block in blocks_of(page, "sh") if not any(word in block for word in ELSEWHERE))


def ipusim(*words):
    return json.loads(output_of([BIN / "ipusim", *words, "--json"]))


@pytest.fixture
def checkout(tmp_path):
    """A folder like a built checkout, with the files that the manual takes a user to have, and a served device."""
    for path in ["examples", "configs", ".venv", "build/bin"]:
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).symlink_to(BIN if path == "build/bin" else ROOT / path)
    (tmp_path / "tools").mkdir()
    shutil.copy(ROOT / "tools/demo", tmp_path / "tools")
    # These have run, or are running now.
    for name in ("setup", "test"):
        (tmp_path / "tools" / name).symlink_to(shutil.which("true"))
    ipusim("generate", "transformer", "--layers=1", "--width=64", "--sequence=16", "-o", tmp_path / "model.onnx")
    (tmp_path / "program.s").write_text(".globl _start\n_start: li a0, 0\nli a7, 93\necall\n")
    # A socket's path may have only 107 bytes, so this one is relative.
    serve = [BIN / "ipusim", "serve", "--config=small", "--set=chips=2", "--socket=ipu"]
    with subprocess.Popen(serve, cwd=tmp_path) as device:
        try:
            deadline = time.monotonic() + LIMIT
            while not (tmp_path / "ipu").exists():
                assert device.poll() is None and time.monotonic() < deadline
                time.sleep(0.01)
            yield tmp_path
        finally:
            device.terminate()


@pytest.mark.parametrize("page", [*filter(commands_of, PAGES)], ids=lambda page: page.stem)
def test_a_pages_commands_give_the_status_and_cycles_in_their_comments(page, checkout):
    commands = commands_of(page).replace("/tmp/ipu", "ipu").replace("chromium ", f"chromium {BROWSER_OPTIONS} ")
    if "sweeps/training.yaml" in commands:
        pytest.importorskip("torch")
    # Without a device's name, these would reach the devices of other tests.
    assert not re.search(r"(?m)^ipusim (info|inject|debug)(?!.*--(device|config))|--device any", commands)
    environment = os.environ | {
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "HOME": str(checkout),
        "IPUSIM_CONFIG": "mk2",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        # Jobs that share a session folder can remove it from under each other.
        "OMPI_MCA_orte_tmpdir_base": str(checkout),
        "PRTE_MCA_prte_tmpdir_base": str(checkout),
    }
    output = output_of(["bash", "-exc", script_of(commands)], checkout, environment)
    for quoted in re.findall(r"# .*?([\d,]+) cycles", commands):
        text_after(quoted.replace(",", ""), output.replace(",", ""))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page, "python")], ids=lambda page: page.stem)
def test_a_pages_python_runs_with_its_assertions(page, tmp_path):
    blocks = blocks_of(page, "python")
    assert all("assert " in block for block in blocks)
    seeds = ["import numpy; numpy.random.seed(0)"]
    if any("torch" in block for block in blocks):
        pytest.importorskip("torch")
        seeds.append("import torch; torch.manual_seed(0)")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    output_of([sys.executable, "-c", "\n".join(seeds + blocks)], tmp_path)


def test_a_figure_is_found_only_if_it_agrees(monkeypatch):
    monkeypatch.setattr(manual_pages, "has_the_manuals_compiler", lambda: True)
    assert text_after("a 12,345 b 1.5", "a 12,346 b 1.5; a 12,345 b 1.5!") == "!"
    assert text_after("| 2 | 3 |", "| 1 | 2 | 3 |!") == "!"
    with pytest.raises(AssertionError):
        text_after("345", "12345")
    monkeypatch.setattr(manual_pages, "has_the_manuals_compiler", lambda: False)
    assert text_after("a 12,345 b 1.5", "a 12,600 b 1.5; a 12,346 b 1.6!") == "!"


def test_the_example_learns_digits(tmp_path):
    pytest.importorskip("torch")
    output = output_of([sys.executable, ROOT / "examples/python/digits.py", tmp_path])
    assert int(re.search(r"test accuracy (\d+)%", output)[1]) >= 90
    assert {"trainer.poptorch", "profile.json"} <= {path.name for path in tmp_path.iterdir()}


@pytest.fixture(scope="module")
def networks():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "benchmarks")
        import networks
    return networks


@pytest.fixture(scope="module")
def models(networks):
    # The hub's client may wait for ever, so the download is a process that can be ended.
    download = (
        "import networks\n"
        "try: networks.MINILM.fetch(), networks.RESNET.fetch()\n"
        "except networks.Unavailable as error: print('unavailable:', error)"
    )
    try:
        said = output_of([sys.executable, "-c", download], ROOT / "benchmarks")
    except subprocess.TimeoutExpired:
        said = f"unavailable: the download took over {LIMIT} s"
    if "unavailable:" in said:
        pytest.skip(f"the models are {said}")
    return networks.minilm(), networks.resnet()


def test_a_download_that_fails_in_any_way_is_only_unavailable(networks, monkeypatch, tmp_path):
    def fail(*_, **__):
        raise RuntimeError("the connection closed")

    monkeypatch.setattr(networks, "hf_hub_download", fail)
    with pytest.raises(networks.Unavailable, match="the connection closed"):
        networks.MINILM.fetch()
    (tmp_path / "cut").write_bytes(b"half")
    monkeypatch.setattr(networks, "hf_hub_download", lambda *_, **__: tmp_path / "cut")
    with pytest.raises(networks.Unavailable, match="damaged"):
        networks.MINILM.fetch()


def test_an_export_that_was_cut_short_is_made_again(networks, monkeypatch, tmp_path):
    import torch

    loader = SimpleNamespace(from_pretrained=lambda *_, **__: torch.nn.ReLU())
    monkeypatch.setitem(sys.modules, "transformers", SimpleNamespace(AutoModelForImageClassification=loader))
    monkeypatch.setattr(networks.RESNET, "fetch", lambda: tmp_path)
    monkeypatch.setattr(networks, "ROOT", tmp_path)
    (tmp_path / "build").mkdir()
    path = networks.resnet().path
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    assert networks.resnet().path.read_bytes() == whole


def test_the_figures_of_the_models(models, tmp_path):
    cycles = [ipusim("run", *model.arguments(tmp_path), "--config=mk2")["cycles"] for model in models]
    on_chip, host = [one["total"] - one["host"] for one in cycles], [one["host"] for one in cycles]
    manual = (ROOT / "docs/performance.md").read_text()
    text_after("| Cycles without host transfers | {:,} | {:,} |".format(*on_chip), manual)
    text_after("| Cycles of host transfers | {:,} | {:,} |".format(*host), manual)
    assert f"{on_chip[0] / 1e6:.2f} M cycles and ResNet-50 {on_chip[1] / 1e6:.2f} M" in PAGES[0].read_text()


def test_the_figures_of_the_study(models, tmp_path):
    study = ipusim("sweep", ROOT / "examples/sweeps/resnet-50.yaml", "--model", models[1].path, "-o", tmp_path)
    rows = list(csv.DictReader(Path(study["csv"]).read_text().splitlines()))
    assert len(rows) == 4
    for row in rows:
        figures = [
            int(row[name]) for name in ("cycles", "compute_cycles", "exchange_cycles", "sync_cycles", "host_cycles")
        ]
        text_after("| {:,} | {:,} | {:,} | {:,} | {:,} |".format(*figures), (ROOT / "docs/studies.md").read_text())


@pytest.mark.parametrize(("name", "number"), [("chip-for-bert", 0), ("chip-for-smollm2", 1)])
def test_the_two_best_designs_of_a_search(name, number, tmp_path):
    if name == "chip-for-smollm2":
        pytest.importorskip("torch")
    table = re.findall(r"(?m)^\| Tiles .*\n.*\n(.*\n.*)", (ROOT / "docs/studies.md").read_text())[number]
    quoted = [line.strip("| ").split(" | ") for line in table.splitlines()]
    study = yaml.safe_load((ROOT / f"examples/sweeps/{name}.yaml").read_text())
    shown = ["chip.tiles", "tile.memory", "matrix.macs_f16"]
    shown += ["vector.bytes_per_issue", "exchange.bytes_per_cycle", "chip.clock"]
    machine, settings = study["machine"], []
    for keys in [*study["tie"], *([key] for key in shown[3:])]:
        places = [
            place
            for place in range(len(machine[keys[0]]))
            if any(
                all(str(machine[key][place]) == row[shown.index(key)] for key in keys if key in shown) for row in quoted
            )
        ]
        if len(places) == 1:
            settings += [f"--set={key}={machine[key][places[0]]}" for key in keys]
        else:
            machine |= {key: [machine[key][place] for place in places] for key in keys}
    shutil.copy(ROOT / "examples/sweeps/workloads.py", tmp_path)
    (tmp_path / "two.yaml").write_text(yaml.safe_dump(study))
    said = ipusim("sweep", tmp_path / "two.yaml", *settings, "--timing-only", "-o", tmp_path / "out")
    assert (said["ok"], said["reused_executables"], len(said["front"])) == (2, 1, 2)
    found = [
        [row[key] for key in shown]
        + [f"{float(row['items_per_second']):,.0f}", f"{1e3 * float(row['energy_per_item']):.2f}"]
        + [f"{float(row['area_mm2']):.0f}", f"{float(row['chip_watts']):.0f}"]
        for row in csv.DictReader(Path(said["csv"]).read_text().splitlines())
    ]
    assert found[0] != found[1]
    for row in found:
        text_after(f"| {' | '.join(row)} |", table)
