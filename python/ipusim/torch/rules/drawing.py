"""Random tensors."""

import math
from typing import Any

import torch

from ipusim import _core
from ipusim._core import DataType, ScalarOp, TensorType, Value, apply, logarithm, select
from ipusim.errors import InputError
from ipusim.torch.rules.table import Call, Operand, decomposition, floats, rule


def _uniform(call: Call, low: float = 0, high: float = 1) -> Value:
    if low > high:
        raise InputError(f"the lower bound, {low}, is above the upper one, {high}")
    return _core.random_uniform(call.graph, TensorType(call.dtype, call.shape), low, high)


def _fraction(call: Call, shape: list[int]) -> Value:
    """A float32 between 0 and 1 that is never either, so that its logarithm is finite and not 0."""
    return (floats(_core.random_bits(call.graph, shape) & (2**23 - 1)) + 0.5) * 2.0**-23


def _gaussian(call: Call) -> Value:
    return _core.random_normal(call.graph, TensorType(DataType.float32, call.shape), 0, 1)


@rule("normal")
def _normal(call: Call, mean: Operand = 0, std: Operand = 1, *args: Any, **kwargs: Any) -> Value:
    return _gaussian(call) * call.value(std, DataType.float32) + call.value(mean, DataType.float32)


rule("rand rand_like")(lambda call, *args, **kwargs: _uniform(call))
rule("uniform")(lambda call, x, *bounds, **kwargs: _uniform(call, *bounds))
rule("randn randn_like")(lambda call, *args, **kwargs: _gaussian(call))
rule("normal_functional")(lambda call, x, mean=0, std=1, **kwargs: _normal(call, mean, std))
rule("log_normal")(lambda call, x, mean=1, std=2, **kwargs: _core.exponential(_normal(call, mean, std)))
rule("exponential")(lambda call, x, lambd=1, **kwargs: -logarithm(_fraction(call, call.shape)) / lambd)


@rule("cauchy")
def _cauchy(call: Call, x: Value, median: float = 0, sigma: float = 1, **kwargs: Any) -> Value:
    angle = (_fraction(call, call.shape) - 0.5) * math.pi
    return _core.sine(angle) / _core.cosine(angle) * sigma + median


@rule("geometric")
def _geometric(call: Call, x: Value, p: float, **kwargs: Any) -> Value:
    if not 0 < p < 1:
        raise InputError(f"the probability must be between 0 and 1, not {p}")
    return apply(ScalarOp.ceil, logarithm(_fraction(call, call.shape)) / math.log1p(-p))


@rule("bernoulli")
def _bernoulli(call: Call, x: Value, p: Operand | None = None, **kwargs: Any) -> Value:
    return _core.bernoulli(_core.broadcast_to(call.value(x if p is None else p, DataType.float32), call.shape))


@rule("native_dropout")
def _dropout(call: Call, x: Value, p: float, train: bool | None) -> list[Value]:
    p = 0 if train is False else p
    kept = _bernoulli(call, x, 1 - p)
    return [select(kept, x * (0 if p == 1 else 1 / (1 - p)), 0), kept]


#: A draw of an integer is repeated until the chance that it has to be kept though it is unfair is below this.
_UNFAIRNESS = 2.0**-12


def _integers(call: Call, low: int, high: int) -> Value:
    """From `low`, and below `high`."""
    if low >= high:
        raise InputError(f"there is no integer from {low} and below {high} to draw")
    if low < -(2**31) or high > 2**31:
        raise InputError(f"random integers from {low} and below {high} do not fit in the device's 32 bits")
    count = high - low

    def draw() -> tuple[Value, Value]:
        """An integer in the range, and whether it is one of those that are all equally likely."""
        bits = _core.random_bits(call.graph, call.shape)
        positive = bits & (2**31 - 1)
        if count >= 2**31:
            is_fair = (bits >= low) & (bits <= high - 1)
            return select(is_fair, bits, positive + low), is_fair
        return apply(ScalarOp.rem, positive, count) + low, positive <= 2**31 - 2**31 % count - 1

    unfair = 1 - count / 2**32 if count >= 2**31 else 2**31 % count / 2**31
    result, chance = draw()[0], unfair
    while chance > _UNFAIRNESS:
        another, is_fair = draw()
        result, chance = select(is_fair, another, result), chance * unfair
    return result


@rule("randint randint_like")
def _randint(call: Call, *args: Any, **kwargs: Any) -> Value:
    numbers = [arg for arg in args if isinstance(arg, int)]
    if not numbers:
        raise InputError("the bound of random integers must be a number, not a tensor")
    return _integers(call, *[0, *numbers][-2:])


@rule("random")
def _random(call: Call, x: Value, *bounds: int | None, **kwargs: Any) -> Value:
    """Without an upper bound it draws up to the last of the consecutive integers that the type holds."""
    *_, low, high = (0, *bounds) if bounds else (0, None)
    if high is None:
        dtype = call.result.dtype
        if dtype.is_floating_point:
            high = round(2 / torch.finfo(dtype).eps) + 1
        else:
            high = 2 if dtype == torch.bool else torch.iinfo(dtype).max + 1
    return _integers(call, low or 0, high)


@rule("randperm")
def _randperm(call: Call, n: int, **kwargs: Any) -> Value:
    return _core.top_k(_core.random_bits(call.graph, [n]), n, 0, True)[1]


@decomposition("multinomial")
def _check_weights(weights: torch.Tensor, count: int, *args: Any, **kwargs: Any) -> Any:
    """It only adds the host's checks, without which NaNs would give draws that look ordinary."""
    are_valid = ((weights >= 0) & (weights < math.inf)).all() & (weights > 0).any(-1).all()
    torch._assert_async(are_valid, "the probabilities must be finite, not negative, and not all 0")
    return NotImplemented


@rule("multinomial")
def _multinomial(call: Call, weights: Value, count: int, replacement: bool = False, **kwargs: Any) -> Value:
    """A race of exponential clocks, in logarithms so that no weight is too great or too small."""
    clocks = -logarithm(_fraction(call, [*weights.shape[:-1], count if replacement else 1, weights.shape[-1]]))
    with _core.quietly(call.graph):
        speeds = _core.unsqueeze(logarithm(floats(weights)), [weights.rank - 1]) - logarithm(clocks)
    return _core.top_k(speeds, 1 if replacement else count, -1, True)[1]


@rule("rrelu_with_noise_functional")
def _rrelu(
    call: Call, x: Value, noise: Value, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, *_: object
) -> list[Value]:
    slopes = select(x > 0, 1, _uniform(call, lower, upper) if training else call.value((lower + upper) / 2))
    return [x * slopes, slopes if training else noise]
