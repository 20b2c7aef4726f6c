"""The simulator's speed beside QEMU's and onnxruntime's. It exits with 1 if an output is wrong.

Run it through benchmarks/speed, which installs what it needs.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import models
import ranks
import tile_code
import tokens


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks/speed", description=__doc__)
    parser.add_argument("--only", choices=["kernels", "models", "tokens", "replicas", "rtl", "ranks"], help="one part")
    parser.add_argument("--config", default="mk2", help="the machine for the models (default: mk2)")
    arguments = parser.parse_args()
    parts = {
        "kernels": tile_code.compare,
        "models": lambda folder: models.compare(folder, arguments.config),
        "tokens": lambda _: tokens.compare(arguments.config),
        "replicas": models.compare_replicas,
        "rtl": models.compare_rtl,
        "ranks": ranks.compare,
    }
    right = True
    for name in [arguments.only] if arguments.only else parts:
        with tempfile.TemporaryDirectory() as folder:
            right &= parts[name](Path(folder))
        print(flush=True)
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
