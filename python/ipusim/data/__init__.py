"""Streams of pandas frames, with steps that are recorded once and replayed on each. docs/python.md is the manual."""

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
