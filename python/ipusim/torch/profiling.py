"""Labels for the host's side of a program, which appear in PyTorch's profiler.

They measure real time on the host. For the device's simulated time, see `Options.enableProfiling`.
"""

import functools
from typing import Any, Self

from torch.profiler import record_function


class Channel:
    """A family of labels, each of which appears in the profiler as this channel's name, a dot, and its own name."""

    def __init__(self, name: str) -> None:
        self.name = name

    def tracepoint(self, name: str) -> record_function:
        """Returns a context manager, also usable as a decorator, that records its code under the label `name`."""
        return record_function(f"{self.name}.{name}")

    def instrument(self, obj: object, *methods: str) -> Self:
        """Makes each call of the named methods of `obj` a tracepoint, and returns the channel."""
        for name in methods:
            setattr(obj, name, functools.partial(self._call, name, getattr(obj, name)))
        return self

    def _call(self, name: str, method: Any, /, *args: Any, **kwargs: Any) -> Any:
        with self.tracepoint(name):
            return method(*args, **kwargs)
