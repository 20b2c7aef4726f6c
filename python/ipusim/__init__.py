"""A simulated IPU.

`ipusim.torch` runs PyTorch models on it, `ipusim.onnx` ONNX files, and `ipusim.ir` and `ipusim.feeds` graphs made by
hand. `Profile` and `sweep` are for studying what those runs cost.
"""

from ipusim import _core
from ipusim.costs import Costs
from ipusim.errors import ApplicationError, Error, InputError, InternalError, RecoverableError, UnrecoverableError
from ipusim.profiles import Profile, Report
from ipusim.sweeps import SweepResults, sweep

__version__: str = _core.version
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
