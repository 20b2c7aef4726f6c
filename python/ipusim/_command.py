"""Running the `ipusim` command, which makes the pages and the tables, and showing its pages in a notebook."""

from __future__ import annotations

import html
import json
import os
import subprocess
import sys
import tempfile
from typing import Any

from ipusim import _core
from ipusim.errors import ApplicationError, Error, InputError

_ERRORS = {1: ApplicationError, 2: InputError}


def environment() -> dict[str, str]:
    """With it, the command runs PyTorch workloads and searches in this Python."""
    return {"IPUSIM_PYTHON": sys.executable, **os.environ}


def run_command(*words: str, progress: bool = False) -> Any:
    """Gives the command's JSON, or raises its error. With `progress`, its other messages go to `sys.stderr`."""
    command = [str(_core.program_folder() / "ipusim"), words[0], "--json", *words[1:]]
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE, env=environment()) as process,
    ):
        try:
            for line in process.stderr or ():
                if progress and not line.startswith((b"error: ", b"warning: ")):
                    print(line.decode(errors="replace"), end="", file=sys.stderr)
        except BaseException:
            process.terminate()
            raise
        process.wait()
        output.seek(0)
        result = json.loads(output.read() or "{}")
    if process.returncode != 0:
        raise _ERRORS.get(process.returncode, Error)(result.get("error", f"ipusim ended with {process.returncode}"))
    return result


def inline(page: str) -> str:
    """HTML that shows a whole page within a notebook, whose own content the page's scripts cannot reach."""
    style = "width:100%;height:900px;border:0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'
