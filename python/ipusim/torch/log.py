"""The front end's log, which goes to standard error."""

import logging
import os
import warnings

from ipusim.errors import InputError

_LEVELS = {"TRACE": 5, "DEBUG": 10, "INFO": 20, "WARN": 30, "ERR": 40, "OFF": 60}

logger = logging.getLogger("ipusim.torch")


def setLogLevel(level: str | int) -> None:
    """TRACE, DEBUG, INFO, WARN, ERR or OFF; or a position in that list."""
    name = dict(enumerate(_LEVELS)).get(level, "") if isinstance(level, int) else level.strip().upper()
    if name not in _LEVELS:
        raise InputError(f"the log level cannot be {level!r}; choose from {', '.join(_LEVELS)}")
    logger.setLevel(_LEVELS[name])
    # Python's handler of last resort shows only warnings.
    if _LEVELS[name] < logging.WARNING and not logger.hasHandlers():
        logger.addHandler(logging.StreamHandler())


def warn(message: str) -> None:
    """As a Python warning, which can be filtered or made an error."""
    if logger.isEnabledFor(logging.WARNING):
        warnings.warn(message, stacklevel=3)


setLogLevel(os.environ.get("POPTORCH_LOG_LEVEL") or "WARN")
