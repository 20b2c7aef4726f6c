"""Roots, exponentials, logarithms and trigonometry that are not rows of the shared table (see shared.py)."""

import math
from collections.abc import Callable

from ipusim import _core
from ipusim._core import DataType, ScalarOp, Value, absolute, apply, equal, logarithm, not_equal, select
from ipusim.torch.rules.exponents import clamped, sign_bit
from ipusim.torch.rules.table import Call, Operand, floats, formula, rule


@rule("log10")
def _log10(call: Call, x: Value) -> Value:
    """The logarithm of a power of ten is exact, so that a count of digits comes out right."""
    estimate = logarithm(floats(x)) / math.log(10)
    with _core.quietly(call.graph):
        whole = apply(ScalarOp.round, estimate)
        return select(absolute(estimate - whole) <= absolute(whole) * 2.0**-23, whole, estimate)


def _times_logarithm(name: str, log: Callable[[Value], Value]) -> None:
    @rule(name)
    def build(call: Call, a: Operand, b: Operand) -> Value:
        """It is 0 where x is, unless y is a NaN. The logarithm is not taken there, so that it cannot trap."""
        x, y = call.value(a, DataType.float32), call.value(b, DataType.float32)
        return x * log(select(equal(x, 0) & equal(y, y), 1, y))


@formula("special_entr")
def _entropy(x: Value) -> Value:
    return select(x < 0, -math.inf, select(equal(x, 0), 0, -x * logarithm(x)))


@formula("logit")
def _logit(x: Value, eps: float | None = None) -> Value:
    if eps is not None and eps >= 0:
        x = select(x < eps, eps, select(x > 1 - eps, 1 - eps, x))
    return logarithm(x / (1 - x))


@formula("logit_backward")
def _logit_backward(gradient: Value, x: Value, eps: float | None = None) -> Value:
    low, outside = (eps, 0) if eps is not None and eps >= 0 else (0, math.nan)
    return select((x < low) | (x > 1 - low), outside, gradient / (x * (1 - x)))


@formula("atan2")
def _atan2(y: Value, x: Value) -> Value:
    slope = select(equal(absolute(y), absolute(x)), 1, absolute(y / x))
    angle = select(equal(y, 0) & equal(x, x), 0, _core.arc_tangent(slope))
    angle = select(sign_bit(x), math.pi - angle, angle)
    return select(sign_bit(y), -angle, angle)


@formula("hypot")
def _hypot(a: Value, b: Value) -> Value:
    # A power of two keeps the squares in range, and changes no digit.
    most = _core.maximum(absolute(a), absolute(b))
    scale = select(most > 2.0**50, 2.0**-70, select(most < 2.0**-50, 2.0**100, clamped(most, 1, 1)))
    x, y = a * scale, b * scale
    is_infinite = equal(absolute(a), math.inf) | equal(absolute(b), math.inf)
    return select(is_infinite, math.inf, _core.square_root(x * x + y * y) / scale)


_times_logarithm("xlogy", logarithm)
_times_logarithm("special_xlog1py", _core.log_one_plus)
# It has no branch, so its floating-point exceptions are those of its result, and may trap.
rule("rsqrt")(lambda call, x: 1 / _core.square_root(floats(x)))
formula("logaddexp")(_core.log_add_exp)
formula("logaddexp2")(lambda a, b: _core.log_add_exp(a, b, math.log(2)))
formula("sinc")(lambda x: select(equal(x, 0), 1, _core.sine(x * math.pi) / (x * math.pi)))
formula("angle")(lambda x: select(not_equal(x, x), x, floats(x < 0) * math.pi))
