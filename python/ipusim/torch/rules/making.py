"""Filled tensors and ranges."""

import math
from typing import Any

import torch

from ipusim import _core
from ipusim._core import DataType, Value, not_equal, select
from ipusim.errors import InputError
from ipusim.torch.rules.table import Call, Operand, decomposition, ordered, rule
from ipusim.torch.tensors import as_numpy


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
        return call.constant(as_numpy(function(*numbers, dtype=call.result.dtype, device="cpu")))


for _name in ("arange", "linspace.default", "logspace.default", "tril_indices", "triu_indices"):
    _folded(_name)


def _spaced_integers(call: Call, start: Value, end: Value, index: Value, gaps: int) -> Value:
    """The mean of the ends, weighted by the index and rounded towards zero. No step leaves 32 bits."""
    if gaps > (most := math.isqrt(2**31)):
        raise InputError(f"evenly spaced integers between tensors can have at most {most + 1} steps")
    whole = start / gaps * (gaps - index) + end / gaps * index
    rest = (start - start / gaps * gaps) * (gaps - index) + (end - end / gaps * gaps) * index
    floor = whole + _core.floored_quotient(rest, call.value(gaps, DataType.int32))
    return floor + ordered((floor < 0) & not_equal(rest / gaps * gaps, rest))


@rule("linspace")
def _linspace(call: Call, start: Operand, end: Operand, steps: int, **kwargs: Any) -> Value:
    """For ends that are tensors. They take the result's type first, and each half is counted from its own end."""
    start, end = call.value(start), call.value(end)
    if steps == 1:
        return start
    index = _core.positions(call.graph, [steps], 0)
    if not call.result.is_floating_point():
        return _spaced_integers(call, call.value(start, call.wide), call.value(end, call.wide), index, steps - 1)
    step = (end - start) / call.value(steps - 1)
    return select(index < steps // 2, start + step * call.value(index), end - step * call.value(steps - 1 - index))


@decomposition("logspace.Tensor_Tensor logspace.Tensor_Scalar logspace.Scalar_Tensor")
def _logspace(start: Any, end: Any, steps: int, base: float = 10, **options: Any) -> Any:
    """For several results of 16 bits, the host rounds the ends first, and PyTorch's own decomposition does not."""
    if (dtype := options.get("dtype")) not in (torch.float16, torch.bfloat16) or steps < 2:
        return NotImplemented
    first, last = (torch.as_tensor(one).to(dtype).float() for one in (start, end))
    return torch.pow(base, torch.linspace(first, last, steps, dtype=torch.float32)).to(dtype)
