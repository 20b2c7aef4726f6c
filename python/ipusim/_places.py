"""Which of the user's lines is running."""

import sys
from collections.abc import Sequence
from pathlib import Path
from types import FrameType

PACKAGE = f"{Path(__file__).parent}/"


def user_line(*other_folders: str, excluded: Sequence[str] = ()) -> tuple[str, int]:
    """The innermost file and line outside this package, the folders given, and context managers' plumbing.

    A file is also passed over if its path contains one of `excluded`.
    """
    skipped = (PACKAGE, "<", *other_folders)
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        file = frame.f_code.co_filename
        typed_in = file in ("<stdin>", "<string>") and frame.f_globals.get("__name__") == "__main__"
        is_excluded = file.endswith("/contextlib.py") or (excluded and any(part in file for part in excluded))
        if typed_in or not (file.startswith(skipped) or is_excluded):
            return file, frame.f_lineno
        frame = frame.f_back
    return "unknown", 0
