"""The classes of error. Each message names the cause and the place."""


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
