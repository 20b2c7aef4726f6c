"""The manual's Python, and the example."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["python", "pytorch", "data"])
def test_a_pages_code_runs_with_its_assertions(page, tmp_path):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs" / f"{page}.md").read_text(), re.DOTALL | re.MULTILINE)
    assert blocks and all("assert " in block for block in blocks)
    subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=tmp_path, check=True)


def test_the_example_learns_digits(tmp_path):
    output = subprocess.check_output([sys.executable, ROOT / "examples/python/digits.py", tmp_path], text=True)
    assert int(re.search(r"test accuracy (\d+)%", output)[1]) >= 90
    assert {"trainer.poptorch", "profile.json"} <= {path.name for path in tmp_path.iterdir()}
