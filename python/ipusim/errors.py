"""The classes of error. Each message names the cause and the place."""

from collections.abc import Iterator
from contextlib import contextmanager


class Error(RuntimeError):
    """The base of all that ipusim raises."""


class InputError(Error, ValueError):
    """A file, option, model or argument is wrong. Nothing was run."""


class ApplicationError(Error):
    """The simulated program failed. The device is sound, and can run again."""


class RecoverableError(Error):
    """The device failed, and works again after `recovery_action`, such as "IPU_RESET"."""

    def __init__(self, message: str, recovery_action: str = "IPU_RESET") -> None:
        super().__init__(message)
        self.recovery_action = recovery_action


class UnrecoverableError(Error):
    """The device is gone."""


class InternalError(Error):
    """A failure that no check foresaw. The message names the step, and `__cause__` is any Python exception."""


@contextmanager
def during(step: str) -> Iterator[None]:
    """Turns any exception that is not ipusim's into an `InternalError` that names `step`, such as "compiling"."""
    try:
        yield
    except Error:
        raise
    except Exception as cause:
        raise InternalError(f"internal error while {step}: {type(cause).__name__}: {cause}") from cause
