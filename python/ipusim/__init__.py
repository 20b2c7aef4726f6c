"""A simulator of an IPU: a processor made of many tiles, each of which is a core with its own memory.

`ipusim.torch` runs PyTorch models on it, and `ipusim.onnx` runs ONNX files. `ipusim.ir` and `ipusim.feeds` run graphs
that you build one operation at a time. `Costs`, `Profile` and `sweep` are for studying the time, memory and energy that
those runs take.
"""

from ipusim import _core
from ipusim.costs import Costs
from ipusim.errors import ApplicationError, Error, InputError, InternalError, RecoverableError, UnrecoverableError
from ipusim.profiles import Profile, Report
from ipusim.sweeps import SweepResults, sweep

__version__: str = _core.version
"""The version of ipusim."""
__all__ = [
    "ApplicationError",
    "Costs",
    "Error",
    "InputError",
    "InternalError",
    "Profile",
    "RecoverableError",
    "Report",
    "SweepResults",
    "UnrecoverableError",
    "__version__",
    "sweep",
]
