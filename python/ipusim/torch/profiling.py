"""Marks for the host's side of a program, which PyTorch's profiler shows."""

import functools
from typing import Any, Self

from torch.profiler import record_function


class Channel:
    def __init__(self, name: str) -> None:
        self.name = name

    def tracepoint(self, name: str) -> record_function:
        """A context manager, or a decorator."""
        return record_function(f"{self.name}.{name}")

    def instrument(self, obj: object, *methods: str) -> Self:
        """Marks each call of these methods of the object."""
        for name in methods:
            setattr(obj, name, functools.partial(self._call, name, getattr(obj, name)))
        return self

    def _call(self, name: str, method: Any, /, *args: Any, **kwargs: Any) -> Any:
        with self.tracepoint(name):
            return method(*args, **kwargs)
