"""Each tutorial's commands work in an empty folder, and print what the tutorial says that they print."""

from pathlib import Path

import pytest
from manual_pages import blocks_of, output_of, script_of, text_after

TUTORIALS = sorted((Path(__file__).parents[2] / "docs/tutorials").glob("*.md"))


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorial_prints_what_it_shows(page, installation, tmp_path):
    commands = "".join(block for block in blocks_of(page, "sh") if not block.startswith("sudo apt "))
    output = output_of(["bash", "-ec", "exec 2>&1\n" + script_of(commands)], tmp_path, installation.environment)
    rest = " ".join(output.split())
    shown = [" ".join(line.split()) for block in blocks_of(page, "text") for line in block.splitlines()]
    assert shown
    for line in shown:
        if line != "...":
            rest = text_after(line, rest)
