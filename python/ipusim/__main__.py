"""The `ipusim` command."""

import os
import sys

from ipusim import _core
from ipusim._command import environment


def main() -> None:
    os.execve(_core.program_folder() / "ipusim", ["ipusim", *sys.argv[1:]], environment())


if __name__ == "__main__":
    main()
