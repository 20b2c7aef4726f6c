"""Constant tensors."""

from typing import Any

import torch

from ipusim._core import Value
from ipusim.torch.rules.table import Call, rule


@rule("zeros zeros_like new_zeros zero _efficientzerotensor")
@rule("empty empty_like new_empty empty_strided new_empty_strided empty_permuted")
def _zeros(call: Call, *args: Any, **kwargs: Any) -> Value:
    return call.filled(call.shape, 0)


@rule("ones ones_like new_ones")
def _ones(call: Call, *args: Any, **kwargs: Any) -> Value:
    return call.filled(call.shape, 1)


@rule("full full_like new_full scalar_tensor")
def _full(call: Call, *args: Any, **kwargs: Any) -> Value:
    return call.chosen(args[-1])


def _folded(name: str) -> None:
    """For an operation on numbers alone, whose result is known while compiling."""

    @rule(name)
    def fold(call: Call, *numbers: float, **options: Any) -> Value:
        function = getattr(torch, name.removesuffix(".default"))
        return call.constant(function(*numbers, dtype=call.result.dtype, device="cpu").numpy())


for _name in ("arange", "linspace.default", "logspace.default", "tril_indices", "triu_indices"):
    _folded(_name)
