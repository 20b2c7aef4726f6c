"""The simulator's speed beside QEMU's and onnxruntime's. It exits with 1 if an output is wrong.

Run it through benchmarks/speed, which installs what it needs.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import bring_up
import models
import ranks
import scale
import tile_code
import timing_only
import tokens


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks/speed", description=__doc__)
    parser.add_argument("--config", default="mk2", help="the machine for the models (default: mk2)")
    arguments: argparse.Namespace
    parts: dict[str, Callable[[Path], bool]] = {
        "kernels": tile_code.compare,
        "models": lambda folder: models.compare(folder, arguments.config),
        "tokens": lambda _: tokens.compare(arguments.config),
        "replicas": models.compare_replicas,
        "rtl": models.compare_rtl,
        "ranks": ranks.compare,
        "timing-only": lambda folder: timing_only.compare(folder, arguments.config),
        "scale": scale.compare,
        "bring-up": bring_up.compare,
    }
    parser.add_argument("--only", choices=parts, help="one part")
    arguments = parser.parse_args()
    right = True
    for name in [arguments.only] if arguments.only else parts:
        with tempfile.TemporaryDirectory() as folder:
            right &= parts[name](Path(folder))
        print(flush=True)
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
