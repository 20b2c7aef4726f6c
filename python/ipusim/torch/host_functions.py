"""Functions that the host runs in the middle of a model, because the user has asked for that."""

from __future__ import annotations

import collections
import functools
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, nn

from ipusim.errors import InputError
from ipusim.ir.arrays import Array
from ipusim.torch.recording import current
from ipusim.torch.tensors import as_numpy, as_tensor
from ipusim.torch.trace import marks
from ipusim.torch.trace.attributes import Attributes
from ipusim.torch.trace.errors import refusal
from ipusim.torch.trace.nodes import HostFunction

#: The type and the shape of each of some tensors.
Forms = tuple[tuple[torch.dtype, tuple[int, ...]], ...]

#: By the forms of a function's arguments: the type of its result, and the forms of the tensors in that.
_tried: weakref.WeakKeyDictionary[CPU, dict[Forms, tuple[type, Forms]]] = weakref.WeakKeyDictionary()


def _forms_of(tensors: Sequence[Tensor]) -> Forms:
    return tuple((tensor.dtype, tuple(tensor.shape)) for tensor in tensors)


def _tensors_in(result: object, name: str) -> list[Tensor]:
    tensors: list[Any] = [] if result is None else list(result) if isinstance(result, tuple | list) else [result]
    if not all(isinstance(one, Tensor) and one.numel() for one in tensors):
        raise InputError(f"the CPU function '{name}' must return nothing, or one or more tensors that have elements")
    return tensors


class CPU:
    """Wraps a function or a module so that it runs on the host, in the middle of a model that runs on the device.

    A call sends its tensors to the host, and waits for the results. It is for inference only, and the host's work takes
    no simulated time. While the model is compiled, the function runs once on made-up values, to find the shapes of its
    results.

    `ID` names the function in errors and in saved files. A file does not hold the function itself, so `loadExecutable`
    looks among the model's attributes for a `CPU` with the same `ID`.
    """

    def __init__(self, layer_to_call: Callable[..., Any], ID: str) -> None:
        if not callable(layer_to_call):
            raise InputError(f"CPU takes a function or a module, not a {type(layer_to_call).__name__}")
        self._function, self._name = layer_to_call, str(ID)

    def _try(self, forms: Forms) -> tuple[type, Forms]:
        dice = torch.Generator().manual_seed(0)
        with torch.no_grad():
            result = self._function(*(torch.rand(shape, generator=dice).to(dtype) for dtype, shape in forms))
        return type(result), _forms_of(_tensors_in(result, self._name))

    def __call__(self, *inputs: Tensor) -> Any:
        if (tracer := current.get()) is None:
            return self._function(*inputs)
        if tracer.recording.training:
            raise refusal(f"the CPU function '{self._name}' is for inference only")
        if not inputs or not all(isinstance(one, Tensor) and one.numel() for one in inputs):
            raise refusal(f"the CPU function '{self._name}' takes one or more tensors that have elements")
        known, forms = _tried.setdefault(self, {}), _forms_of(inputs)
        if forms not in known:
            attributes = Attributes(tracer.job.model, self._function)
            # Another thread sees the model's real tensors, and none of the tracer's modes.
            with ThreadPoolExecutor(1) as thread:
                known[forms] = thread.submit(self._try, forms).result()
            attributes.restore()
        kind, like = known[forms]
        results = marks.host_call(tracer.recorder, HostFunction(self._name, self._function), inputs, like)
        if issubclass(kind, tuple | list):
            return kind(*results) if hasattr(kind, "_make") else kind(results)
        return results[0] if results else None


def function_named(model: nn.Module, name: str) -> Callable[..., Any]:
    """For a program that was loaded from a file, which holds no function."""
    for value in (value for module in model.modules() for value in vars(module).values()):
        if isinstance(value, CPU) and value._name == name:
            return value._function
    raise InputError(f"the program calls the CPU function '{name}', which is no attribute of the model")


class Exchange:
    """Serves one place at which a program calls the host, during one run. Each replica has its own calls."""

    def __init__(self, call: Mapping[str, Any], function: Callable[..., Any]) -> None:
        """`call` is a member of `Interface.host_calls`."""
        self._call, self._function = call, function
        self._waiting: dict[tuple[str, int], collections.deque[Array]] = collections.defaultdict(collections.deque)
        #: By stream: what takes each item that the device sends, and what gives each that it waits for.
        self.listeners = {stream: functools.partial(self._take, stream) for stream in call["inputs"]}
        self.suppliers = {stream: functools.partial(self._give, stream) for stream in call["outputs"]}

    def _take(self, stream: str, item: Array, replica: int) -> None:
        self._waiting[stream, replica].append(item)
        queues = [self._waiting[one, replica] for one in self._call["inputs"]]
        if not all(queues):
            return
        with torch.no_grad():
            result = self._function(*(as_tensor(queue.popleft().copy()) for queue in queues))
        tensors, expected = _tensors_in(result, self._call["name"]), list(self._call["outputs"].values())
        if (found := [describe(one.dtype, one.shape) for one in tensors]) != expected:
            raise InputError(f"the CPU function '{self._call['name']}' gave {found}, and was compiled for {expected}")
        for output, tensor in zip(self._call["outputs"], tensors, strict=True):
            self._waiting[output, replica].append(as_numpy(tensor).copy())

    def _give(self, stream: str, replica: int) -> Array:
        return self._waiting[stream, replica].popleft()


def describe(dtype: torch.dtype, shape: Sequence[int]) -> str:
    return f"{str(dtype).removeprefix('torch.')}{list(shape)}"
