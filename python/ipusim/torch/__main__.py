"""Runs a script whose `import poptorch` gives this package: python -m ipusim.torch SCRIPT.py [ARGUMENT...]."""

import os
import sys
from pathlib import Path


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit("usage: python -m ipusim.torch SCRIPT.py [ARGUMENT...]")
    # On the path, it also answers in the script's worker processes.
    folders = [str(Path(__file__).with_name("alias")), *filter(None, [os.environ.get("PYTHONPATH")])]
    os.execve(sys.executable, [sys.executable, *sys.argv[1:]], os.environ | {"PYTHONPATH": os.pathsep.join(folders)})


if __name__ == "__main__":
    main()
