"""The front end's log, which goes to standard error."""

import itertools
import logging
import os
import sys
import traceback
import warnings

from ipusim._places import PACKAGE
from ipusim.errors import InputError

_LEVELS = {"TRACE": 5, "DEBUG": 10, "INFO": 20, "WARN": 30, "ERR": 40, "OFF": 60}

logger = logging.getLogger("ipusim.torch")


def setLogLevel(level: str | int) -> None:
    """Sets how much `ipusim.torch` logs: "TRACE", "DEBUG", "INFO", "WARN", "ERR" or "OFF".

    A number from 0 to 5 is a position in that list. The default is `$POPTORCH_LOG_LEVEL`, or else "WARN". The last two
    levels also silence warnings.
    """
    name = dict(enumerate(_LEVELS)).get(level, "") if isinstance(level, int) else level.strip().upper()
    if name not in _LEVELS:
        raise InputError(f"the log level cannot be {level!r}; choose from {', '.join(_LEVELS)}")
    logger.setLevel(_LEVELS[name])
    # Python's handler of last resort shows only warnings.
    if _LEVELS[name] < logging.WARNING and not logger.hasHandlers():
        logger.addHandler(logging.StreamHandler())


def warn(message: str) -> None:
    """As a Python warning at the user's line, which can be filtered or made an error."""
    if logger.isEnabledFor(logging.WARNING):
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        own = itertools.takewhile(lambda frame: frame.f_code.co_filename.startswith(PACKAGE), frames)
        warnings.warn(message, stacklevel=len(list(own)) + 1)


setLogLevel(os.environ.get("POPTORCH_LOG_LEVEL") or "WARN")
