"""Streams of pandas frames, for preparing data that need not fit in memory.

You write the preparation once, on a stand-in for a frame. Its steps are recorded, and are replayed on each real frame
as that is read. docs/python.md is the manual.
"""

from ipusim.data.capture import Capture, CaptureLikeMock, disable_capture, enable_capture
from ipusim.data.pipes import Pipe, TracedFrame, read_csv
from ipusim.data.rows import Batch, Row

__all__ = [
    "Batch",
    "Capture",
    "CaptureLikeMock",
    "Pipe",
    "Row",
    "TracedFrame",
    "disable_capture",
    "enable_capture",
    "read_csv",
]
