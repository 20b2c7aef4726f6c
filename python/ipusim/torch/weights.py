"""Keeping a model's parameters and buffers in step with the device's."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from ipusim.errors import InputError
from ipusim.torch import locks
from ipusim.torch.device_state import DeviceState
from ipusim.torch.distributions import Distribution, grouping_of
from ipusim.torch.log import warn
from ipusim.torch.tensors import as_numpy, as_tensor, fingerprint

#: The fingerprint of the values that a tensor last got from any device.
_from_a_device = WeakIdKeyDictionary()
_behind_classes: dict[type, type] = {}


def state_of(model: nn.Module) -> dict[str, Tensor]:
    """Tied tensors are there once, under their first name."""
    state = {**dict(model.named_parameters()), **dict(model.named_buffers())}
    if lazy := [name for name, tensor in state.items() if nn.parameter.is_lazy(tensor)]:
        raise InputError(f"'{lazy[0]}' has no shape yet; call the model once on the host first")
    return state


#: What says nothing of a tensor's values. An optimizer's `zero_grad` and `step` use only these, without gradients.
_PROPERTIES = "grad grad_fn requires_grad is_leaf shape ndim dtype device layout is_cpu is_cuda is_meta is_sparse"
_METHODS = "size dim numel element_size is_floating_point is_complex __len__"
_WITHOUT_VALUES = {
    *(getattr(Tensor, name).__get__ for name in _PROPERTIES.split()),
    *(getattr(Tensor, name) for name in _METHODS.split()),
    Tensor.grad.__set__,  # type: ignore[union-attr]
}


class _Behind:
    """A tensor has this in its class while a device has newer values. Using them brings them over."""

    _owner: Weights

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _WITHOUT_VALUES:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **(kwargs or {}))
        for tensor in tree_leaves((args, kwargs)):
            bring_to_host(tensor)
        return func(*args, **(kwargs or {}))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        bring_to_host(self)
        return copy.deepcopy(self, memo)

    def __reduce_ex__(self, protocol: Any) -> Any:
        bring_to_host(self)
        return self.__reduce_ex__(protocol)


def bring_to_host(tensor: object) -> None:
    """Fetches its values, if it is a tensor that is behind a device."""
    if isinstance(tensor, _Behind) and (owner := vars(tensor).get("_owner")):
        owner.to_host()


class Weights:
    def __init__(self, model: nn.Module, device: DeviceState, distributions: Mapping[str, Distribution]) -> None:
        self.model, self.device, self.distributions = model, device, distributions
        self.tensors = state_of(model)
        self._groupings = {name: grouping_of(tensor) for name, tensor in self.tensors.items()}
        #: Whether a call takes the host's edits by itself, where it would otherwise warn of them.
        self.follows_host = False
        first = {id(tensor): name for name, tensor in self.tensors.items()}
        every = [*model.named_parameters(remove_duplicate=False), *model.named_buffers(remove_duplicate=False)]
        self._tied = {name: first[id(tensor)] for name, tensor in every}
        self.layouts = {name: (tensor.shape, tensor.dtype) for name, tensor in self.tensors.items()}
        self.fingerprints = {name: fingerprint(tensor) for name, tensor in self.tensors.items()}
        #: Each one's own class, while it is behind.
        self.behind: dict[str, type] = {}
        #: How many calls have changed the device's values since the host had the same.
        self.calls_ahead = 0

    def fall_behind(self, names: Iterable[str]) -> None:
        """The device has changed these. A timing-only run leaves the host's values as they are."""
        if self.device.timing_only:
            return
        with locks.weight_classes:
            for name in (name for name in names if name not in self.behind):
                tensor: Any = self.tensors[name]
                if isinstance(tensor, _Behind):
                    # Another thread's executor has changed it at the same time, and the later change counts.
                    tensor._owner.give_up([key for key, held in tensor._owner.tensors.items() if held is tensor])
                own = self.behind[name] = type(tensor)
                if own not in _behind_classes:
                    _behind_classes[own] = type(own.__name__, (_Behind, own), {})
                tensor._owner = self
                tensor.__class__ = _behind_classes[own]

    def to_host(self) -> None:
        if not self.behind:
            return
        with self.device.lock:
            values = {
                name: as_tensor(self.device.fetch(name, self.distributions.get(name))) for name in list(self.behind)
            }
            with locks.weight_classes, torch._C.DisableTorchFunction(), torch.inference_mode(False):
                for name in self.behind:
                    self.tensors[name].data.copy_(values[name])
                for name in self.behind:
                    tensor = self.tensors[name]
                    _from_a_device[tensor] = self.fingerprints[name] = fingerprint(tensor)
                self.give_up()
            self.calls_ahead = 0

    def give_up(self, names: Iterable[str] | None = None) -> None:
        """Leaves the host's values as they are."""
        with locks.weight_classes:
            for name in list(self.behind) if names is None else self.behind.keys() & names:
                tensor: Any = self.tensors[name]
                tensor.__class__ = self.behind.pop(name)
                del tensor._owner

    def to_device(self, names: Iterable[str] | None = None) -> None:
        self.to_host()
        self._follow_model()
        for name in self.tensors if names is None else self.tensors.keys() & names:
            self.device.store(name, as_numpy(self.tensors[name]), self.distributions.get(name))
            self.fingerprints[name] = fingerprint(self.tensors[name])

    def _follow_model(self) -> Mapping[str, Tensor]:
        """A parameter may have been replaced by another object. One that has been added is not the program's."""
        found = state_of(self.model)
        if gone := self.tensors.keys() - found.keys():
            raise InputError(f"'{min(gone)}' has gone, or has been tied to another, since the model was compiled")
        tensors = {name: found[name] for name in self.tensors}
        for name in found.keys() - tensors.keys():
            if self._tied.get(name) in tensors:
                raise InputError(f"'{name}' was tied to '{self._tied[name]}' when the model was compiled")
        if any(tensor is not self.tensors[name] for name, tensor in tensors.items()):
            self.to_host()
            self.tensors = tensors
        for name, tensor in tensors.items():
            if name not in self.behind and (tensor.shape, tensor.dtype) != self.layouts[name]:
                raise InputError(f"'{name}' has changed its shape or type since the model was compiled")
        return tensors

    def before_a_call(self) -> None:
        """Takes what another executor has trained, and warns of edits that the device has not got."""
        trained: list[str] = []
        edited: list[str] = []
        for name, tensor in self._follow_model().items():
            if grouping_of(tensor) not in (None, self._groupings[name]):
                raise InputError(f"replicaGrouping was called for '{name}' after the model was compiled")
            if name not in self.behind and (now := fingerprint(tensor)) != self.fingerprints[name]:
                (trained if self.follows_host or _from_a_device.get(tensor) == now else edited).append(name)
                self.fingerprints[name] = now
        if trained:
            self.to_device(trained)
        if edited:
            warn(f"'{edited[0]}' has changed on the host, and the device has not got that; call copyWeightsToDevice()")
