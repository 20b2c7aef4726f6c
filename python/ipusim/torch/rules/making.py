"""Tensors from nothing: constant, counting or random."""

from typing import Any

import numpy as np

from ipusim import _core
from ipusim._core import DataType, ScalarOp, TensorType, Value
from ipusim.errors import InputError
from ipusim.torch.rules.table import Call, Operand, floats, rule


@rule("zeros zeros_like new_zeros zero empty empty_like new_empty empty_strided new_empty_strided empty_permuted")
def _zeros(call: Call, *args: Any, **kwargs: Any) -> Value:
    return call.filled(call.shape, 0)


@rule("ones ones_like new_ones")
def _ones(call: Call, *args: Any, **kwargs: Any) -> Value:
    return call.filled(call.shape, 1)


@rule("full full_like new_full scalar_tensor")
def _full(call: Call, *args: Any, **kwargs: Any) -> Value:
    return call.filled(call.shape, args[-1])


@rule("arange")
def _arange(call: Call, *bounds: float, **kwargs: Any) -> Value:
    start, step = bounds[0] if len(bounds) > 1 else 0, bounds[2] if len(bounds) > 2 else 1
    return call.constant(np.arange(call.shape[0]) * step + start)


def _uniform(call: Call, low: float = 0, high: float = 1) -> Value:
    return _core.random_uniform(call.graph, TensorType(call.dtype, call.shape), low, high)


def _gaussian(call: Call) -> Value:
    return _core.random_normal(call.graph, TensorType(DataType.float32, call.shape), 0, 1)


rule("rand rand_like")(lambda call, *args, **kwargs: _uniform(call))
rule("uniform")(lambda call, x, *bounds, **kwargs: _uniform(call, *bounds))
rule("randn randn_like")(lambda call, *args, **kwargs: _gaussian(call))


@rule("normal")
def _normal(call: Call, mean: Operand = 0, std: Operand = 1, *args: Any, **kwargs: Any) -> Value:
    return _gaussian(call) * call.value(std, DataType.float32) + call.value(mean, DataType.float32)


rule("normal_functional")(lambda call, x, mean=0, std=1, **kwargs: _normal(call, mean, std))


@rule("bernoulli")
def _bernoulli(call: Call, x: Value, p: Operand | None = None, **kwargs: Any) -> Value:
    return _core.bernoulli(_core.broadcast_to(call.value(x if p is None else p, DataType.float32), call.shape))


@rule("native_dropout")
def _dropout(call: Call, x: Value, p: float, train: bool | None) -> list[Value]:
    p = 0 if train is False else p
    kept = _bernoulli(call, x, 1 - p)
    return [_core.select(kept, x * (0 if p == 1 else 1 / (1 - p)), 0), kept]


@rule("randint randint_like")
def _randint(call: Call, *args: Any, **kwargs: Any) -> Value:
    *lows, high = [0, *(arg for arg in args if isinstance(arg, int))]
    if high - lows[-1] >= 2**31:
        raise InputError("a random integer's range must be below 2^31")
    bits = _core.random_bits(call.graph, call.shape) & (2**31 - 1)
    return _core.apply(ScalarOp.rem, bits, high - lows[-1]) + lows[-1]


@rule("randperm")
def _randperm(call: Call, n: int, **kwargs: Any) -> Value:
    return _core.top_k(_core.random_bits(call.graph, [n]), n, 0, True)[1]


@rule("multinomial")
def _multinomial(call: Call, weights: Value, count: int, replacement: bool = False, **kwargs: Any) -> Value:
    """A race of exponential clocks."""
    shape = [*weights.shape[:-1], count if replacement else 1, weights.shape[-1]]
    clocks = -_core.logarithm(_core.random_uniform(call.graph, TensorType(DataType.float32, shape), 0, 1))
    speeds = _core.unsqueeze(floats(weights), [weights.rank - 1]) / _core.minimum(clocks, 20)
    return _core.top_k(speeds, 1 if replacement else count, -1, True)[1]


@rule("rrelu_with_noise_functional")
def _rrelu(
    call: Call, x: Value, noise: Value, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, *_: object
) -> list[Value]:
    slopes = _core.select(x > 0, 1, _uniform(call, lower, upper) if training else call.value((lower + upper) / 2))
    return [x * slopes, slopes]
