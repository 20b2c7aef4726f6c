"""Which of a model's modules is running, for the names in profiles."""

from __future__ import annotations

import sys
from types import FrameType

from torch import nn

_CALL = nn.Module._call_impl.__code__


class Wrapper(nn.Module):
    """A module of this package around the user's `model`, which is where paths start."""

    model: nn.Module


def users_model(model: nn.Module) -> nn.Module:
    return model.model if isinstance(model, Wrapper) else model


class ModulePaths:
    """It reads the stack, since hooks on the modules would turn PyTorch's fast paths off, and reach other threads."""

    def __init__(self, model: nn.Module) -> None:
        self._paths: dict[int, str] = {id(module): path for path, module in users_model(model).named_modules()}

    def running(self) -> str:
        """The path of the innermost of the model's modules that is being called."""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            if frame.f_code is _CALL and (path := self._paths.get(id(frame.f_locals["self"]))) is not None:
                return path
            frame = frame.f_back
        return ""
