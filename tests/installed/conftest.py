"""Tests of the self-contained wheel that IPUSIM_WHEEL names. .ci/run builds one, and runs them with .venv's pytest."""

import os
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "python"))


class Installation:
    """A new environment with the wheel. It borrows NumPy and PyTorch from this one, and cannot see the checkout."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        python = folder / "bin/python"
        install = ["--python", python, "install", "--no-deps", "--no-index", os.environ["IPUSIM_WHEEL"]]
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)
        [packages] = folder.glob("lib/python*/site-packages")
        (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
        self.folder = folder
        self.package = packages / "ipusim"
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("IPUSIM_")}
        self.environment["PATH"] = f"{folder}/bin:/usr/bin:/bin"


@pytest.fixture(scope="session")
def installation(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("wheel"))
