"""The classes of error. Each message names the cause and the place."""

from collections.abc import Iterator
from contextlib import contextmanager


class Error(RuntimeError):
    """The base class of ipusim's exceptions."""


class InputError(Error, ValueError):
    """A file, an option, a model or an argument is wrong, and nothing was run."""


class ApplicationError(Error):
    """The simulated program failed. The device itself still works, and can run again."""


class RecoverableError(Error):
    """The device failed, and will work again after the action that `recovery_action` names."""

    def __init__(self, message: str, recovery_action: str = "IPU_RESET") -> None:
        super().__init__(message)
        self.recovery_action = recovery_action
        """The action that repairs the device, such as "IPU_RESET". docs/device.md lists them."""


class UnrecoverableError(Error):
    """The device has been lost, and no reset will bring it back."""


class InternalError(Error):
    """ipusim has a bug, or the host has run out of memory.

    The message names the step that failed. If a Python exception caused the failure, it is the `__cause__`.
    """


@contextmanager
def during(step: str) -> Iterator[None]:
    """Turns any exception that is not ipusim's into an `InternalError` that names `step`, such as "compiling"."""
    try:
        yield
    except Error:
        raise
    except Exception as cause:
        raise InternalError(f"internal error while {step}: {type(cause).__name__}: {cause}") from cause
