"""A simulated IPU: `ipusim.torch` runs PyTorch models on it, and `ipusim.ir` and `ipusim.feeds` graphs made by hand."""

from ipusim import _core
from ipusim.errors import ApplicationError, Error, InputError, InternalError, RecoverableError, UnrecoverableError

__version__: str = _core.version
__all__ = [
    "ApplicationError",
    "Error",
    "InputError",
    "InternalError",
    "RecoverableError",
    "UnrecoverableError",
    "__version__",
]
