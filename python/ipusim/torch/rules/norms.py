"""Softmax, and the layers that normalise. PyTorch's own decompositions serve for the rest of those."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ipusim import _core
from ipusim._core import Value
from ipusim.torch.rules.table import Call, decomposition, floats, per_channel, rule, with_an_axis

rule("_softmax")(lambda call, x, dim, half_to_float: _core.softmax(with_an_axis(call.value(x)), [dim]))
rule("_log_softmax")(lambda call, x, dim, half_to_float: _core.log_softmax(with_an_axis(call.value(x)), [dim]))


@rule("_safe_softmax")
def _safe_softmax(call: Call, x: Value, dim: int, dtype: object = None) -> Value:
    """A row that is all -inf gives zeros."""
    return _core.softmax_as(with_an_axis(call.value(x)), dim, call.dtype, True)


@rule("native_layer_norm")
def _layer_norm(
    call: Call, x: Value, shape: Sequence[int], weight: Value | None, bias: Value | None, eps: float
) -> list[Value]:
    y, mean, inverse_deviation = _core.standardize(x, range(x.rank - len(shape), x.rank), eps)
    y = floats(y) if weight is None else floats(y) * floats(weight)
    return [y if bias is None else y + floats(bias), mean, inverse_deviation]


@decomposition("native_batch_norm")
def _any_batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Any:
    if training or mean is None or variance is None:
        return NotImplemented
    return torch.ops.aten._native_batch_norm_legit_no_training(x, weight, bias, mean, variance, momentum, eps)


@rule("_native_batch_norm_legit_no_training")
def _frozen_batch_norm(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    momentum: float,
    eps: float,
) -> list[Value]:
    """The other two results are the batch's statistics, which are empty in inference."""
    weight, bias = (None if one is None else per_channel(one, x.rank) for one in (weight, bias))
    y = _core.batch_normalized(x, per_channel(mean, x.rank), per_channel(variance, x.rank), weight, bias, eps)
    return [y, *(call.filled(list(statistic.shape), 0) for statistic in call.results[1:])]


@decomposition("_weight_norm_interface_backward")
def _weight_norm_backward(g: Tensor, direction: Tensor, size: Tensor, norms: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    unit = direction / norms.float()
    along = (g * unit).sum_to_size(norms.shape)
    return size / norms.float() * (g - unit * along), along
