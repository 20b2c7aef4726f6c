"""The `ipusim` command."""

import os
import sys

from ipusim import _core


def main() -> None:
    os.execv(_core.program_folder() / "ipusim", ["ipusim", *sys.argv[1:]])


if __name__ == "__main__":
    main()
