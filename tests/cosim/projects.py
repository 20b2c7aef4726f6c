"""Copies an example out of the installed package, and builds and runs it there."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

WORK = Path(os.environ["WORK"]).resolve()
PREFIX = WORK / "ipusim"
EXAMPLES = next(PREFIX.glob("share/**/examples"))
DIGITS = [EXAMPLES / "digits/digits.onnx", "--input", f"images={EXAMPLES / 'digits/images.npy'}"]
ONE_DIGIT = [EXAMPLES / "digits/digits.onnx", "--shape", "images=1x1x8x8", "--random-inputs"]
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("IPUSIM_")} | {
    "PATH": f"{PREFIX / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}",
    "CCACHE_BASEDIR": str(WORK),
    "CCACHE_NOHASHDIR": "1",
}


class Project:
    def __init__(self, name):
        self.folder = WORK / "cosim" / name
        shutil.rmtree(self.folder, ignore_errors=True)
        shutil.copytree(EXAMPLES / "cosim" / name, self.folder)

    def build(self, *options):
        launcher = f"-DCMAKE_CXX_COMPILER_LAUNCHER={shutil.which('ccache') or ''}"
        self.run("cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={PREFIX}", launcher, *options)
        self.run("cmake", "--build", "build", "--parallel", "1")
        return self

    def run(self, *command, status=0):
        finished = subprocess.run(command, cwd=self.folder, env=ENVIRONMENT, capture_output=True, text=True)
        print(finished.stdout, finished.stderr)
        assert finished.returncode == status
        return finished

    def ipusim(self, *words, status=0):
        return json.loads(self.run("ipusim", *words, "--json", status=status).stdout)

    def infer(self, *words):
        """The JSON of `ipusim run`, and the bytes of its first output."""
        with tempfile.TemporaryDirectory() as outputs:
            return self.ipusim("run", *words, "--outputs", outputs), Path(outputs, "output_0.npy").read_bytes()

    def transformer(self):
        self.ipusim(
            "generate", "transformer", "--layers=2", "--width=32", "--heads=2", "--sequence=8", "-o", "model.onnx"
        )
        return ["model.onnx", "--random-inputs"]
