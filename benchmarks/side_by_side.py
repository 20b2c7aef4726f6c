"""The simulator's speed beside QEMU's and onnxruntime's. It exits with 1 if an output is wrong.

Run it through benchmarks/speed, which installs what it needs.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import kernels
import models


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks/speed", description=__doc__)
    parser.add_argument("--only", choices=["kernels", "models", "replicas"], help="one part of the three")
    parser.add_argument("--config", default="mk2", help="the machine for the models (default: mk2)")
    arguments = parser.parse_args()
    parts = {
        "kernels": kernels.compare,
        "models": lambda folder: models.compare(folder, arguments.config),
        "replicas": models.compare_replicas,
    }
    right = True
    for name in [arguments.only] if arguments.only else parts:
        with tempfile.TemporaryDirectory() as folder:
            right &= parts[name](Path(folder))
        print(flush=True)
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
