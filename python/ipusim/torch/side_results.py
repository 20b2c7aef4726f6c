"""What a call gives besides its result: changed arguments, prints, outfeeds and anchored tensors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping

import torch
from torch import Tensor

from ipusim.errors import InputError
from ipusim.ir.arrays import Array
from ipusim.torch.arguments import Arguments
from ipusim.torch.interface import Interface
from ipusim.torch.options import Options
from ipusim.torch.printing import Printing
from ipusim.torch.tensors import as_tensor


def _without_lone_replica(items: Array) -> Tensor:
    return as_tensor(items[:, 0] if items.shape[1] == 1 else items)


class SideResults(ABC):
    """The methods of an executor that return what its last call sent besides its result."""

    @property
    @abstractmethod
    def options(self) -> Options: ...

    def __init__(self) -> None:
        self._outfeeds: dict[str, Tensor] = {}
        self._anchored: dict[str, Tensor] = {}

    def _take_side_results(self, interface: Interface, arguments: Arguments, outputs: Mapping[str, Array]) -> None:
        """`outputs` has the items of each stream."""
        iterations = self.options.device_iterations
        self._outfeeds = {name: _without_lone_replica(outputs[stream]) for name, stream in interface.outfeeds.items()}
        self._anchored = {name: one.joined(outputs[one.stream], iterations) for name, one in interface.anchors.items()}
        if self.options.timing_only:
            return
        for name, stream in interface.changed_inputs.items():
            groups = self.options._input_groups()
            firsts = [groups.index(group) for group in range(len(set(groups)))]
            with torch.no_grad():
                tensor = arguments.tensors[name]
                tensor.copy_(as_tensor(outputs[stream][:, firsts]).reshape(tensor.shape))
        for stream, title in interface.prints.items():
            printing = Printing(title, **interface.print_formats.get(stream, {}))
            for value in (value for item in outputs[stream] for value in item):
                print(printing.text(value))

    def getOutfeed(self, name: str) -> Tensor:
        """Returns all that `outfeed` sent under this name during the last call, stacked along a new first axis.

        An axis of replicas follows that if there are several. An unknown name raises `InputError`.
        """
        if name not in self._outfeeds:
            raise InputError(f"the last call has no outfeed '{name}'")
        return self._outfeeds[name]

    def getAnchoredTensor(self, short_name: str) -> Tensor:
        """Returns the last call's value of the tensor that `Options.anchorTensor` gave this name."""
        if short_name not in self._anchored:
            raise InputError(f"no call has given an anchored tensor '{short_name}'")
        return self._anchored[short_name]
