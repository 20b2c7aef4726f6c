"""The arguments of one call of an executor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ipusim.errors import InputError
from ipusim.torch.options import Options
from ipusim.torch.structure import flatten


class Arguments:
    """They are taken by name, so that it does not matter which were given by position."""

    def __init__(self, positional: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self._by_position = [*positional, *(f"*args[{index}]" for index in range(len(args)))][: len(args)]
        self._positional, self._by_name = positional, list(kwargs)
        named = dict(zip(self._by_position, args, strict=True))
        if repeated := named.keys() & kwargs.keys():
            raise TypeError(f"the argument '{min(repeated)}' was given twice")
        tensors: list[Tensor] = []
        self.form = flatten(dict(sorted({**named, **kwargs}.items())), tensors)
        #: By their paths, which are the names of their streams.
        self.tensors = dict(zip(self.form.tensor_paths(), tensors, strict=True))
        #: What a model could tell from going through its dicts, and its `**kwargs`.
        self.order = repr(([name for name in kwargs if name not in positional], self.form.key_orders()))

    @property
    def strides(self) -> str:
        with torch._C.DisableTorchFunction():
            return repr(sorted((name, x.stride(), x.storage_offset()) for name, x in self.tensors.items()))

    def reversed(self) -> Arguments:
        """The same call with the keys of every dict, and the keywords, in the opposite order."""
        form = self.form.reversed()
        named = form.build(self.tensors[path] for path in form.tensor_paths())
        args = [named[name] for name in self._by_position]
        return Arguments(self._positional, args, {name: named[name] for name in self._by_name[::-1]})

    def with_tensors(self, tensors: Mapping[str, Tensor]) -> tuple[list[Any], dict[str, Any]]:
        """The same call on other tensors."""
        named = self.form.build(tensors[path] for path in self.tensors)
        return [named[name] for name in self._by_position], {name: named[name] for name in self._by_name}

    def first_micro_batch(self, options: Options) -> dict[str, Tensor]:
        if (count := options._micro_batches()) == 1:
            return self.tensors
        for name, tensor in self.tensors.items():
            if tensor.dim() == 0 or len(tensor) % count != 0:
                raise InputError(
                    f"the argument '{name}' has the shape {list(tensor.shape)}, whose axis 0 must be a multiple of "
                    f"deviceIterations x gradientAccumulation x input groups = {options.device_iterations} x "
                    f"{options.Training.gradient_accumulation} x {len(set(options._input_groups()))} = {count}"
                )
        with torch.no_grad():
            return {
                name: x[: len(x) // count].detach().requires_grad_(x.requires_grad and x.is_leaf)
                for name, x in self.tensors.items()
            }
