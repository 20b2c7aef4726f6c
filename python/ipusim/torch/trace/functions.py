"""The function mode, which sees the model's own calls of PyTorch before they become ATen's operations."""

from __future__ import annotations

import math
import sys
import traceback
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ipusim.errors import InputError
from ipusim.torch.trace import reshaping
from ipusim.torch.trace.constants import on_host
from ipusim.torch.trace.errors import IGNORED_SEED, KEEP_AS_TENSOR, refusal, user_line
from ipusim.torch.trace.losses import LOSS_ADAPTERS
from ipusim.torch.trace.masked_writes import MASKED_WRITES
from ipusim.torch.trace.mixed_types import with_one_float_type
from ipusim.torch.trace.nodes import arguments_of, map_arguments
from ipusim.torch.trace.recorder import Recorder
from ipusim.torch.trace.recurrence import RECURRENCES

_LOSS_ENDINGS = ("_loss", "cross_entropy", "cross_entropy_with_logits", "kl_div")
_NEEDS_VALUES = {
    **dict.fromkeys(("item", "__int__", "__float__", "tolist", "numpy", "__array__"), KEEP_AS_TENSOR),
    "__bool__": "for a branch use torch.where or ipusim.torch.cond, and for a loop ipusim.torch.for_loop",
    "__index__": "index with the tensor itself, or use ipusim.torch.dynamic_slice",
}
_NEEDS_MEMORY = frozenset({"data_ptr", "__dlpack__"})
#: Whether these give a view or a copy depends on the strides.
_VIEW_OR_COPY = frozenset({"reshape", "reshape_as", "flatten", "ravel", "contiguous", "to"})
_BY_STRIDES = frozenset({"as_strided", "as_strided_", "as_strided_copy", "as_strided_scatter", "resize_", "set_"})
#: These take nested lists of numbers, at this position.
_FROM_DATA = {"tensor": 0, "as_tensor": 0, "asarray": 0, "new_tensor": 1}
#: These can be asked for a sparse gradient, by keyword or, in the `torch` namespace, at this position.
_SPARSE_SWITCHES = {"embedding": 4, "embedding_bag": 5, "gather": 4}


def described(tensor: Tensor, **_: object) -> str:
    return f"tensor(shape={tuple(tensor.shape)}, dtype={tensor.dtype})"


def _is_list_of_tensors(data: Any) -> bool:
    return isinstance(data, tuple | list) and bool(arguments_of(Tensor, data))


def _stacked(data: Any) -> Tensor:
    if isinstance(data, tuple | list):
        return torch.stack([_stacked(member) for member in data])
    return data.detach().reshape(()) if isinstance(data, Tensor) else torch.tensor(data)


def _with_dense_gradient(func: Any, name: str, args: Any, kwargs: Any) -> tuple[Any, Any]:
    place = _SPARSE_SWITCHES[name]
    if func is getattr(torch, name) and len(args) > place:
        args = (*args[:place], False, *args[place + 1 :])
    return args, {key: False if key in ("sparse", "sparse_grad") else value for key, value in kwargs.items()}


def _check_classes(input: Tensor, num_classes: int = -1) -> None:
    """PyTorch's `one_hot` leaves this check out for tensors without data. An assertion cannot run under vmap."""
    if num_classes > 0 and not torch._C._functorch.is_functorch_wrapped_tensor(input):
        torch._assert_async(((input >= 0) & (input < num_classes)).all(), "one_hot was given a class out of range")


def _cumulative_batch_norm(count: Tensor, x: Tensor, mean: Tensor, variance: Tensor, **settings: Any) -> Tensor:
    """Batch normalisation whose momentum is one over a count that only the device has."""
    latest = torch.zeros_like(mean), torch.zeros_like(variance)
    settings["momentum"] = 1.0
    result = functional.batch_norm(x, *latest, **settings)
    for running, new in zip((mean, variance), latest, strict=True):
        running.data.copy_(new / count + running * (1 - 1 / count))
    return result


def _is_looking_for_a_causal_mask() -> bool:
    """PyTorch's transformers do that only to pick a faster kernel. Told that it is not one, they apply the mask."""
    detector = torch.nn.modules.transformer._detect_is_causal_mask.__code__
    return any(frame.f_code is detector for frame, _ in traceback.walk_stack(None))


class Functions(TorchFunctionMode):
    def __init__(self, recorder: Recorder, stand_in: Callable[[Tensor], Tensor]) -> None:
        self.recorder, self.stand_in = recorder, stand_in
        #: Those of all that the model's own Python code has computed.
        self.sources = 0
        #: A batch norm's count of batches that has been taken as a float, and the error if it is not used as one's.
        self._count: tuple[Tensor, InputError] | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        recorder, known = self.recorder, len(self.recorder.nodes)
        try:
            # A model may hold its parameters in other places too, such as a list.
            return self._call(func, *map_arguments(self.stand_in, Tensor, (tuple(args), kwargs or {})))
        except RuntimeError as error:
            for complaint, cause in reshaping.AUTOGRAD_COMPLAINTS.items():
                if complaint in str(error):
                    raise refusal(cause) from None
            raise
        finally:
            if func is not torch.autograd.backward:
                for node in recorder.nodes[known:]:
                    self.sources |= node.sources

    def _call(self, func: Any, args: Any, kwargs: Any) -> Any:
        name = getattr(func, "__name__", "")
        if self._count is not None and func is functional.batch_norm and math.isnan(kwargs["momentum"]):
            count, self._count = self._count[0], None
            return _cumulative_batch_norm(count, *args, **kwargs) if kwargs["training"] else func(*args, **kwargs)
        # A model may name PopTorch's device, and the stand-ins are all on the CPU.
        if str(kwargs.get("device")).startswith("ipu"):
            kwargs = {**kwargs, "device": "cpu"}
        if name == "__format__":
            return described(args[0])
        if name == "__deepcopy__":
            return args[0].detach().clone().requires_grad_(args[0].requires_grad)
        if kwargs.get("generator") is not None:
            self.recorder.recording.warnings.append(IGNORED_SEED)
        if name in _NEEDS_MEMORY:
            raise refusal(f"Tensor.{name}() needs an address on the host, which the device's tensors do not have")
        if name in _NEEDS_VALUES:
            return self._python_value(func, name, args, kwargs)
        if name in _FROM_DATA and _is_list_of_tensors(data := [*args, None][place := _FROM_DATA[name]]):
            args = (*args[:place], _stacked(data), *args[place + 1 :])
            if name in ("tensor", "new_tensor") and not kwargs.get("requires_grad"):
                return args[place].to(kwargs.get("dtype") or args[0].dtype)
        if name == "tensor_split" and len(args) > 1 and isinstance(args[1], Tensor):
            args = (args[0], self._places_to_split(args[1]), *args[2:])
        if name == "__set__" and func.__self__ is Tensor.data:
            self.recorder.recording.assignments[id(args[0])] = user_line()
            if self.recorder.recording.training:
                reshaping.check_new_data(self.recorder.storages, *args)
        if name in reshaping.IN_PLACE_VIEWS and self.recorder.recording.training:
            self.recorder.depends_on_strides |= name in _BY_STRIDES
            return reshaping.reshape_in_place(self.recorder.storages, name, *args, **kwargs)
        args, kwargs = with_one_float_type(name, args, kwargs, self.recorder.recording.settings.downcasts)
        if func in MASKED_WRITES and (written := MASKED_WRITES[func](*args, **kwargs)) is not NotImplemented:
            return written
        if func in RECURRENCES and (results := RECURRENCES[func](*args, **kwargs)) is not NotImplemented:
            return results
        if func is functional.one_hot:
            _check_classes(*args, **kwargs)
        if name in _SPARSE_SWITCHES:
            args, kwargs = _with_dense_gradient(func, name, args, kwargs)
        result = LOSS_ADAPTERS[func](func, *args, **kwargs) if func in LOSS_ADAPTERS else func(*args, **kwargs)
        self.recorder.depends_on_strides |= name in _BY_STRIDES
        if name == "as_strided" and args and self.recorder.recording.training:
            reshaping.check_strided_view(args[0], result)
        if name in _VIEW_OR_COPY and args and (name != "to" or "memory_format" in kwargs):
            for tensor in (args[0], result):
                self.recorder.storages.of(tensor).shared_by_strides = True
        if isinstance(result, Tensor) and name.endswith(_LOSS_ENDINGS):
            self.recorder.recording.losses.append(result)
        return result

    def _python_value(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        if (value := self.recorder.read(args[0])).is_constant:
            known = self.recorder.constants.value(value)
            with on_host():
                result = func(known.clone(), *args[1:], **kwargs)
            # On the host an array would share the tensor's memory.
            if name in ("numpy", "__array__") and not result.flags.owndata:
                result.flags.writeable = False
            return result
        if name == "__bool__" and _is_looking_for_a_causal_mask():
            return False
        use = "a branch on a tensor" if name == "__bool__" else f"Tensor.{name}()"
        error = refusal(f"{use} needs a value that only the device will have; {_NEEDS_VALUES[name]}")
        if name == "__float__" and self._count is None and self._is_batch_count(args[0]):
            self._count = args[0], error
            return math.nan
        raise error

    def _places_to_split(self, places: Tensor) -> Any:
        if not self.recorder.read(places).is_constant:
            raise refusal("tensor_split has shapes that depend on its data; give it numbers")
        return self._python_value(Tensor.tolist, "tolist", [places], {})

    def _is_batch_count(self, tensor: Tensor) -> bool:
        """With `momentum=None`, a batch norm's forward function divides by its count in Python."""
        frame = sys._getframe()
        while frame.f_back is not None and frame.f_code.co_name != "forward":
            frame = frame.f_back
        module = frame.f_locals.get("self")
        return isinstance(module, torch.nn.modules.batchnorm._BatchNorm) and module.num_batches_tracked is tensor

    def check_finished(self) -> None:
        if self._count is not None:
            raise self._count[1]
