"""Arithmetic, comparisons, choices and bits that need more than a row of the shared table (see shared.py)."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from ipusim import _core
from ipusim._core import DataType, ScalarOp, Value, absolute, apply, equal, not_equal, select
from ipusim.torch.rules.exponents import power_of_two
from ipusim.torch.rules.table import Call, Operand, floats, is_float, is_narrow_float, narrowed_limit, ordered, rule
from ipusim.torch.tensors import data_type

_INT32 = torch.iinfo(torch.int32)


def arithmetic_operands(call: Call, a: Operand, b: Operand) -> tuple[Value, Value]:
    """As in PyTorch, a narrow float is computed in float32 if the other operand is a number or has another type."""
    exact = all(isinstance(x, Value) and x.dtype == call.dtype for x in (a, b))
    dtype = call.wide if call.dtype == DataType.bool or (is_narrow_float(call.dtype) and not exact) else call.dtype
    return call.value(a, dtype), call.value(b, dtype)


def _binary(names: str, formula: Callable[[Value, Value], Value]) -> None:
    rule(names)(lambda call, a, b: formula(*arithmetic_operands(call, a, b)))


# Arithmetic.


def _sum(call: Call, a: Operand, b: Operand, alpha: float, combine: Callable[[Value, Value], Value]) -> Value:
    x, y = arithmetic_operands(call, a, b)
    if alpha == 1:
        return combine(x, y)
    return combine(call.value(x, call.wide), call.value(y, call.wide) * call.value(alpha, call.wide))


rule("add")(lambda call, a, b, alpha=1: _sum(call, a, b, alpha, operator.add))
rule("sub")(lambda call, a, b, alpha=1: _sum(call, a, b, alpha, operator.sub))
rule("rsub")(lambda call, a, b, alpha=1: _sum(call, b, a, alpha, operator.sub))


def truncated(x: Value) -> Value:
    return select(x < 0, apply(ScalarOp.ceil, x), apply(ScalarOp.floor, x))


@rule("div")
def _div(call: Call, a: Operand, b: Operand, rounding_mode: str | None = None) -> Value:
    x, y = arithmetic_operands(call, a, b)
    if rounding_mode == "floor":
        return _core.floored_quotient(x, y)
    return truncated(x / y) if rounding_mode == "trunc" and is_float(x) else x / y


@rule("pow")
def _pow(call: Call, a: Operand, b: Operand) -> Value:
    if not call.result.is_floating_point():
        return _core.power(*(call.value(call.value(x), call.wide) for x in (a, b)))
    base, exponent = call.value(a, call.wide), call.value(b, call.wide)
    if not isinstance(b, Value):
        if abs(b) > 2**24 and b % 2 == 1:
            # As a float32 this exponent is even, and the result would lose the sign of the base.
            size = _core.power(base, exponent)
            return select(base < 0, -size, size)
        if b == -2:
            # Where the square overflows the result does not, so that must not trap.
            with _core.quietly(call.graph):
                square = base * base
            return 1 / square
        return 1 / _core.power(base, -exponent) if b in (-0.5, -1) else _core.power(base, exponent)
    if a == 2:
        with _core.quietly(call.graph):
            return power_of_two(exponent)
    # By way of a logarithm, the greatest float would round up to infinity.
    return select(equal(exponent, 1), base, _core.power(base, exponent))


@rule("round")
def _round(call: Call, x: Value, decimals: int = 0) -> Value:
    if not is_float(x) or decimals == 0:
        return apply(ScalarOp.round, x) if is_float(x) else x
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return apply(ScalarOp.round, floats(x) / scale) * scale
    return apply(ScalarOp.round, floats(x) * scale) / scale


def _greatest_common_divisor(call: Call, a: Value, b: Value) -> Value:
    """Euclid's algorithm. Its longest run is on Fibonacci's numbers, which grow by 0.694 bits at each step."""
    a, b = (call.value(call.value(x), DataType.int32) for x in (a, b))
    for _ in range(math.ceil(min(call.result.itemsize * 8, 31) / 0.694) + 1):
        done = equal(b, 0)
        a, b = select(done, a, b), apply(ScalarOp.rem, a, select(done, 1, b))
    return absolute(a)


@rule("lcm")
def _least_common_multiple(call: Call, a: Value, b: Value) -> Value:
    divisor = _greatest_common_divisor(call, a, b)
    a, b = (call.value(call.value(x), DataType.int32) for x in (a, b))
    return absolute(a / select(equal(divisor, 0), 1, divisor) * b)


@rule("sign sgn")
def _sign(call: Call, x: Value) -> Value:
    """PyTorch gives 0 for a NaN, where the graph's `sign` gives a NaN."""
    return x if x.dtype == DataType.bool else call.value(x > 0) - call.value(x < 0)


rule("gcd")(_greatest_common_divisor)
rule("trunc")(lambda call, x: truncated(x) if is_float(x) else x)
_binary("mul", operator.mul)


# Comparisons.


def _is_beyond(x: Value, number: Operand, dtype: torch.dtype) -> bool:
    """Whether `number` is an int64 that `x` cannot reach, because the device holds it in 32 bits."""
    if isinstance(number, Value) or dtype != torch.int64 or x.is_constant:
        return False
    return not _INT32.min <= narrowed_limit(number, dtype) <= _INT32.max


def comparable(call: Call, x: Operand, dtype: torch.dtype) -> Value:
    """An operand in the type of a comparison."""
    return ordered(call.value(x if isinstance(x, Value) else narrowed_limit(x, dtype), data_type(dtype)))


def comparison_operands(call: Call, a: Value, b: Operand) -> tuple[Value, Value]:
    """Two values that compare as `a` and `b` do in PyTorch."""
    dtype = torch.result_type(call.argument(0), call.argument(1))
    if _is_beyond(a, b, dtype):
        return call.value(0, DataType.int32), call.value(1 if b > 0 else -1, DataType.int32)
    return comparable(call, a, dtype), comparable(call, b, dtype)


rule("isinf")(lambda call, x: equal(absolute(floats(x)), math.inf))
rule("isposinf")(lambda call, x: equal(floats(x), math.inf))
rule("isneginf")(lambda call, x: equal(floats(x), -math.inf))


# Choices.


@rule("clamp")
def _clamp(call: Call, x: Value, min: Operand | None = None, max: Operand | None = None) -> Value:
    result = ordered(call.value(x))
    if min is not None and not (_is_beyond(x, min, call.result.dtype) and min < 0):
        result = _core.maximum(ordered(call.chosen(min)), result)
    if max is not None and not (_is_beyond(x, max, call.result.dtype) and max > 0):
        result = _core.minimum(ordered(call.chosen(max)), result)
    return result


@rule("where")
def _where(call: Call, condition: Value, a: Operand, b: Operand) -> Value:
    return select(call.value(condition, DataType.bool), call.chosen(a), call.chosen(b))


@rule("nan_to_num")
def _nan_to_num(
    call: Call, x: Value, nan: float | None = None, posinf: float | None = None, neginf: float | None = None
) -> Value:
    if not is_float(x):
        return x
    largest = torch.finfo(call.result.dtype).max
    result = _where(call, not_equal(x, x), 0.0 if nan is None else nan, x)
    result = _where(call, equal(x, math.inf), largest if posinf is None else posinf, result)
    return _where(call, equal(x, -math.inf), -largest if neginf is None else neginf, result)


def _converted(call: Call, x: Value, source: torch.Tensor) -> Value:
    """The device has one type for int64 and int32, but a constant keeps its 64 bits until it is wrapped."""
    return _core.wrap_to_int32(x) if (source.dtype, call.result.dtype) == (torch.int64, torch.int32) else x


@rule("_to_copy to clone alias contiguous lift_fresh lift_fresh_copy alias_copy convert_element_type")
def _same(call: Call, x: Value, *args: Any, **kwargs: Any) -> Value:
    return _converted(call, x, call.argument(0))


rule("copy")(lambda call, x, source, non_blocking=False: _converted(call, source, call.argument(1)))
rule("fill")(lambda call, x, source: call.chosen(source))
rule("masked_fill")(lambda call, x, mask, value: _where(call, mask, value, x))
rule("clamp_min")(_clamp)
rule("clamp_max")(lambda call, x, max: _clamp(call, x, None, max))
rule("hardtanh")(lambda call, x, min_val=-1, max_val=1: _clamp(call, x, min_val, max_val))
_binary("fmax", lambda a, b: select(not_equal(b, b) | (a >= b), a, b))
_binary("fmin", lambda a, b: select(not_equal(b, b) | (a <= b), a, b))


# Bits.


@rule("bitwise_not")
def _bitwise_not(call: Call, x: Value) -> Value:
    return _core.logical_not(x) if x.dtype == DataType.bool else -1 - call.value(x, DataType.int32)
