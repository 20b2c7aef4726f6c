"""What the two tests share."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

from ipusim.cocotb import Bridge


async def run_model(bridge: Bridge, *options: str) -> tuple[dict[str, Any], list[bytes]]:
    """Runs the model that run.py was given, and returns the command's JSON and the model's outputs."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = [*json.loads(os.environ["RUN_ARGUMENTS"]), *options, "--outputs", folder, "--json"]
        finished = await bridge.run(["ipusim", "run", *arguments])
        print(finished.stderr, end="")
        finished.check_returncode()
        return json.loads(finished.stdout), [path.read_bytes() for path in sorted(Path(folder).iterdir())]
