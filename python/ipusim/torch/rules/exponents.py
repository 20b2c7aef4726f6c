"""The sign, the exponent and the fraction of a float. The graph cannot see a float's bits, so these use arithmetic."""

import math

from ipusim import _core
from ipusim._core import DataType, ScalarOp, Value, absolute, apply, equal, exponential, logarithm, not_equal, select
from ipusim.errors import InputError
from ipusim.torch.rules.table import Call, floats, formula, rule
from ipusim.torch.tensors import data_type


def clamped(x: Value, low: float, high: float) -> Value:
    return _core.minimum(_core.maximum(x, low), high)


def is_regular(x: Value) -> Value:
    """Neither zero, nor infinite, nor a NaN."""
    return (absolute(x) > 0) & (absolute(x) < math.inf)


@formula("signbit")
def sign_bit(x: Value) -> Value:
    """A NaN has no sign on the device."""
    return (x < 0) | (1 / x < 0)


@rule("copysign")
def _copysign(call: Call, x: Value, sign: Value | float) -> Value:
    size = absolute(call.value(x))
    with _core.quietly(call.graph):
        return select(sign_bit(call.value(sign, DataType.float32)), -size, size)


def times_power_of_two(x: Value, exponent: Value) -> Value:
    """Multiplies a float32 by 2 to the power of an int32. It is exact unless the result is subnormal."""

    def power(amount: Value) -> Value:
        size = floats(apply(ScalarOp.shift_left, 1, amount))
        return select(exponent < 0, 1 / size, size)

    # A shift gives at most 2^30, and 2^300 takes any float out of range. All the factors move the same way.
    size = absolute(clamped(exponent, -300, 300))
    twelfth = power(size / 12)
    third = (twelfth * twelfth) * (twelfth * twelfth)
    return x * power(apply(ScalarOp.rem, size, 12)) * third * third * third


def split_exponent(x: Value) -> tuple[Value, Value]:
    """A fraction, whose size is at least 0.5 and below 1, and an int32 exponent, which is 0 if `x` is not regular."""
    estimate = select(is_regular(x), logarithm(absolute(x)) / math.log(2), 0)
    exponent = _core.cast(apply(ScalarOp.round, estimate), DataType.int32)
    fraction = times_power_of_two(x, -exponent)
    high = is_regular(x) & (absolute(fraction) >= 1)
    return select(high, fraction * 0.5, fraction), select(high, exponent + 1, exponent)


@formula("exp2")
def power_of_two(x: Value) -> Value:
    """The result is exact for a whole number."""
    whole = apply(ScalarOp.round, select(equal(x, x), clamped(x, -200, 200), 0))
    return times_power_of_two(exponential((x - whole) * math.log(2)), _core.cast(whole, DataType.int32))


@rule("log2")
def _log2(call: Call, x: Value) -> Value:
    """The result is exact for a power of two."""
    estimate = logarithm(floats(x)) / math.log(2)
    with _core.quietly(call.graph):
        whole = apply(ScalarOp.round, select(is_regular(estimate), estimate, 0))
        fraction = times_power_of_two(floats(x), -_core.cast(whole, DataType.int32))
        return select(is_regular(estimate), whole + logarithm(fraction) / math.log(2), estimate)


@rule("ldexp")
def _ldexp(call: Call, x: Value, exponent: Value) -> Value:
    with _core.quietly(call.graph):
        if call.argument(1).is_floating_point() or not call.argument(0).is_floating_point():
            return floats(x) * power_of_two(floats(exponent))
        return times_power_of_two(floats(x), _core.cast(exponent, DataType.int32))


formula("frexp")(lambda x: list(split_exponent(x)))


@rule("nextafter")
def _next_after(call: Call, a: Value, b: Value) -> Value:
    if data_type(call.result.dtype) != call.dtype:
        raise InputError("the device holds a float64 in 32 bits, and so has none of its neighbours")
    number = _core.format_of(call.dtype)
    digits, largest = number.fraction_bits + 1, number.largest
    # The smallest step, between subnormal numbers, is 2 to this power.
    least = 2 - 2 ** (number.exponent_bits - 1) - number.fraction_bits
    with _core.quietly(call.graph):
        x, target = floats(call.value(a)), floats(call.value(b))
        fraction, exponent = split_exponent(x)
        inwards = select(x > 0, target < x, target > x)
        # The steps below a power of two are half of those above it.
        exponent = select(inwards & equal(absolute(fraction), 0.5), exponent - 1, exponent)
        exponent = select(equal(x, 0), least, _core.maximum(exponent - digits, least))
        step = times_power_of_two(select(target > x, call.value(1, DataType.float32), -1), exponent)
        moved = select(equal(absolute(x), math.inf), clamped(x, -largest, largest), x + step)
        moved = select(equal(moved, 0), x * 0, moved)
        return select(not_equal(x, x) | not_equal(target, target), math.nan, select(equal(x, target), target, moved))
