"""Keeping an optimizer's state in step with the device's."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from ipusim.errors import InputError
from ipusim.torch.device_state import DeviceState
from ipusim.torch.distributions import Distribution
from ipusim.torch.interface import Interface
from ipusim.torch.tensors import as_numpy
from ipusim.torch.updates import STATE_NAMES, STEPS


class OptimizerState:
    def __init__(self, interface: Interface, device: DeviceState, distributions: Mapping[str, Distribution]) -> None:
        """A weight's distribution here is that of its state."""
        assert interface.updates is not None
        self.names = STATE_NAMES[interface.updates.kind]
        self.counts_steps = interface.updates.kind != "sgd"
        self.parts, self.device, self.distributions = interface.optimizer_state, device, distributions
        #: What the device has given the optimizer, or been given, by id.
        self.known: dict[int, Tensor] = {}
        #: How many calls have changed the device's state since the optimizer had the same.
        self.calls_ahead = 0

    def _each(self) -> Iterator[tuple[str, str, str]]:
        """The weight, PyTorch's name of the state, and the device's."""
        for weight, parts in self.parts.items():
            yield from ((weight, self.names[part], f"{weight}: {part}") for part in parts)

    def to_host(self, optimizer: Optimizer, tensors: Mapping[str, Tensor]) -> None:
        steps = int(self.device.read(STEPS))
        self.known, self.calls_ahead = {}, 0
        for weight, key, name in self._each() if steps else ():
            tensor = tensors[weight]
            value = torch.from_numpy(self.device.fetch(name, self.distributions.get(weight)).astype(np.float32))
            optimizer.state[tensor][key] = self.known[id(value)] = value
            if self.counts_steps:
                optimizer.state[tensor]["step"] = torch.tensor(float(steps))

    def to_device(self, optimizer: Optimizer, tensors: Mapping[str, Tensor]) -> None:
        """Only state that the device has not seen, such as a checkpoint's."""
        steps = set()
        for weight, key, name in self._each():
            state = optimizer.state.get(tensors[weight], {})
            if (value := state.get(key)) is None or id(value) in self.known:
                continue
            self.known[id(value)] = value
            kept = as_numpy(value.float()).astype(self.device.executable.initial(name).dtype)
            self.device.store(name, kept, self.distributions.get(weight))
            steps.add(int(state.get("step", 1)))
        if len(steps) > 1:
            raise InputError(
                "the optimizer's parameters have had different numbers of steps, and the device counts one"
            )
        if steps:
            self.device.write(STEPS, [np.array(steps.pop(), np.int32)])

    def restore(self, optimizer: Optimizer, tensors: Mapping[str, Tensor]) -> None:
        """The device starts again from what the optimizer holds, as after a reset."""
        for name in (STEPS, *(name for _, _, name in self._each())):
            self.device.write(name, [self.device.executable.initial(name)])
        self.known, self.calls_ahead = {}, 0
        self.to_device(optimizer, tensors)
