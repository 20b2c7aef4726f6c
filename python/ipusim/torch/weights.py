"""Keeping a model's parameters and buffers in step with the device's."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from ipusim import _core
from ipusim.errors import InputError
from ipusim.torch.device_state import DeviceState
from ipusim.torch.log import warn
from ipusim.torch.tensors import as_numpy

#: The fingerprint of the values that a tensor last got from any device.
_from_a_device = WeakIdKeyDictionary()
_behind_classes: dict[type, type] = {}


def state_of(model: nn.Module) -> dict[str, Tensor]:
    """Tied tensors are there once, under their first name."""
    state = {**dict(model.named_parameters()), **dict(model.named_buffers())}
    if lazy := [name for name, tensor in state.items() if nn.parameter.is_lazy(tensor)]:
        raise InputError(f"'{lazy[0]}' has no shape yet; call the model once on the host first")
    return state


class _Behind:
    """A tensor has this in its class while a device has newer values. Any use brings them over, and takes it out."""

    _owner: Weights

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for tensor in tree_leaves((args, kwargs)):
            if isinstance(tensor, _Behind):
                tensor._owner.to_host()
        return func(*args, **(kwargs or {}))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        self._owner.to_host()
        return copy.deepcopy(self, memo)

    def __reduce_ex__(self, protocol: Any) -> Any:
        self._owner.to_host()
        return self.__reduce_ex__(protocol)


class Weights:
    def __init__(self, model: nn.Module, device: DeviceState) -> None:
        self.model, self.device = model, device
        self.tensors = state_of(model)
        self.layouts = {name: (tensor.shape, tensor.dtype) for name, tensor in self.tensors.items()}
        self.fingerprints = {name: _core.fingerprint(as_numpy(tensor)) for name, tensor in self.tensors.items()}
        #: Each one's own class, while it is behind.
        self.behind: dict[str, type] = {}

    def fall_behind(self, names: Iterable[str]) -> None:
        """The device has changed these."""
        for name in names:
            if name not in self.behind:
                tensor: Any = self.tensors[name]
                own = self.behind[name] = type(tensor)
                if own not in _behind_classes:
                    _behind_classes[own] = type(own.__name__, (_Behind, own), {})
                tensor._owner = self
                tensor.__class__ = _behind_classes[own]

    def to_host(self) -> None:
        values = {name: torch.from_numpy(self.device.read(name)) for name in self.behind}
        self.give_up()
        for name, value in values.items():
            tensor = self.tensors[name]
            tensor.data.copy_(value)
            _from_a_device[tensor] = self.fingerprints[name] = _core.fingerprint(as_numpy(tensor))

    def give_up(self) -> None:
        """Leaves the host's values as they are."""
        for name, own in self.behind.items():
            tensor: Any = self.tensors[name]
            tensor.__class__ = own
            del tensor._owner
        self.behind = {}

    def to_device(self, names: Iterable[str] | None = None) -> None:
        self.to_host()
        self._follow_model()
        for name in self.tensors if names is None else names:
            array = as_numpy(self.tensors[name])
            self.device.write(name, [array])
            self.fingerprints[name] = _core.fingerprint(array)

    def _follow_model(self) -> Mapping[str, Tensor]:
        """A parameter may have been replaced by another object."""
        tensors = state_of(self.model)
        if tensors.keys() != self.tensors.keys():
            raise InputError(
                f"'{min(tensors.keys() ^ self.tensors.keys())}' has come or gone since the model was compiled"
            )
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
            if name not in self.behind and (now := _core.fingerprint(as_numpy(tensor))) != self.fingerprints[name]:
                (trained if _from_a_device.get(tensor) == now else edited).append(name)
                self.fingerprints[name] = now
        if trained:
            self.to_device(trained)
        if edited:
            warn(f"'{edited[0]}' has changed on the host, and the device has not got that; call copyWeightsToDevice()")
