"""The commands and the Python of the README and the manual, and the cycle counts that they quote."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ipusim import _core

ROOT = Path(__file__).parents[2]
BIN = _core.program_folder()
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
#: A block that has one of these is left out, and what stands in for it.
ELSEWHERE = {
    "--sanitize": ".ci/run",
    "benchmarks/": "the figures, below",
    "resnet-50.onnx": "the figures, below",
    "examples/cosim": "the tests examples.cosim.*",
    "cpack": "the test examples.packages",
    "pip ": "the same",
    "--hostfile": "test_ranks.py, on one host",
}


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands_of(page):
    return "".join(block for block in blocks_of(page, "sh") if not any(word in block for word in ELSEWHERE))


def ipusim(*words, **options):
    return json.loads(subprocess.check_output([BIN / "ipusim", *words, "--json"], **options))


@pytest.fixture
def checkout(tmp_path):
    """A folder like a built checkout, with the files that the manual takes a user to have, and a served device."""
    for path in ["examples", "configs", ".venv", "tools/conformance", "build/bin"]:
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).symlink_to(BIN if path == "build/bin" else ROOT / path)
    shutil.copy(ROOT / "tools/demo", tmp_path / "tools")
    # These have run, or are running now.
    for name in ("setup", "test"):
        (tmp_path / "tools" / name).symlink_to(shutil.which("true"))
    ipusim("generate", "transformer", "--layers=1", "--width=64", "--sequence=16", "-o", tmp_path / "model.onnx")
    (tmp_path / "program.s").write_text(".globl _start\n_start: li a0, 0\nli a7, 93\necall\n")
    with subprocess.Popen(
        [BIN / "ipusim", "serve", "--config=small", "--set=chips=2", "--socket", tmp_path / "ipu"]
    ) as device:
        while not (tmp_path / "ipu").exists():
            assert device.poll() is None
            time.sleep(0.01)
        yield tmp_path
        device.terminate()


@pytest.mark.parametrize("page", [*filter(commands_of, PAGES)], ids=lambda page: page.stem)
def test_a_pages_commands_give_the_status_and_cycles_in_their_comments(page, checkout):
    commands = commands_of(page).replace("/tmp/ipu", "ipu").replace("chromium ", "chromium --no-sandbox ")
    script = re.sub(r"(?m)^(.*?) +#.*status (\d).*$", r"status=0; \1 || status=$?; ((status == \2))", commands)
    environment = os.environ | {
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "HOME": str(checkout),
        "IPUSIM_CONFIG": "mk2",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
    }
    ending = "trap 'for job in $(jobs -p); do kill $job; done; wait' EXIT\n"
    script = ending + re.sub(r"(?m) && ", "\n", re.sub(r"(?m) +# .*$", "", script))
    output = subprocess.check_output(["bash", "-exc", script], cwd=checkout, env=environment, text=True)
    for quoted in re.findall(r"# .*?([\d,]+) cycles", commands):
        assert quoted.replace(",", "") in re.findall(r"\d+", output.replace(",", ""))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page, "python")], ids=lambda page: page.stem)
def test_a_pages_python_runs_with_its_assertions(page, tmp_path):
    blocks = blocks_of(page, "python")
    assert all("assert " in block for block in blocks)
    subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=tmp_path, check=True)


def test_the_example_learns_digits(tmp_path):
    output = subprocess.check_output([sys.executable, ROOT / "examples/python/digits.py", tmp_path], text=True)
    assert int(re.search(r"test accuracy (\d+)%", output)[1]) >= 90
    assert {"trainer.poptorch", "profile.json"} <= {path.name for path in tmp_path.iterdir()}


@pytest.fixture
def models(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import networks

    try:
        return networks.minilm(), networks.resnet()
    except OSError as error:
        pytest.skip(f"Hugging Face cannot be reached: {error}")


def test_the_figures_of_the_models(models, tmp_path):
    cycles = [ipusim("run", *model.arguments(tmp_path), "--config=mk2")["cycles"] for model in models]
    on_chip, host = [one["total"] - one["host"] for one in cycles], [one["host"] for one in cycles]
    manual = (ROOT / "docs/performance.md").read_text()
    assert "| Cycles, host transfers apart | {:,} | {:,} |".format(*on_chip) in manual
    assert "| Cycles of host transfers | {:,} | {:,} |".format(*host) in manual
    assert f"{on_chip[0] / 1e6:.2f} M cycles and ResNet-50 {on_chip[1] / 1e6:.2f} M" in PAGES[0].read_text()


def test_the_figures_of_the_study(models, tmp_path):
    study = ipusim("sweep", ROOT / "examples/sweeps/resnet-50.yaml", "--model", models[1].path, "-o", tmp_path)
    rows = list(csv.DictReader(Path(study["csv"]).read_text().splitlines()))
    assert len(rows) == 4
    for row in rows:
        figures = [
            int(row[name]) for name in ("cycles", "compute_cycles", "exchange_cycles", "sync_cycles", "host_cycles")
        ]
        assert "| {:,} | {:,} | {:,} | {:,} | {:,} |".format(*figures) in (ROOT / "docs/sweeps.md").read_text()
