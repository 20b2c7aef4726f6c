"""Which of the user's lines is running."""

import sys
from pathlib import Path
from types import FrameType

PACKAGE = f"{Path(__file__).parent}/"


def user_line(*other_folders: str) -> tuple[str, int]:
    """The innermost file and line outside this package, the folders given, and context managers' plumbing."""
    skipped = (PACKAGE, "<", *other_folders)
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        file = frame.f_code.co_filename
        typed_in = file in ("<stdin>", "<string>") and frame.f_globals.get("__name__") == "__main__"
        if typed_in or not (file.startswith(skipped) or file.endswith("/contextlib.py")):
            return file, frame.f_lineno
        frame = frame.f_back
    return "unknown", 0
