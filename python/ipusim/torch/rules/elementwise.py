"""Arithmetic, comparisons, and functions of single elements."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from ipusim import _core
from ipusim._core import DataType, ScalarOp, Value, absolute, apply, equal, exponential, logarithm, not_equal, select
from ipusim.torch.rules.table import RULES, Call, Operand, floats, is_float, rule
from ipusim.torch.tensors import data_type


def _operands(call: Call, a: Operand, b: Operand) -> tuple[Value, Value]:
    """A half's arithmetic with a number or a float is in float32, as PyTorch's is."""
    exact = all(isinstance(x, Value) and x.dtype == call.dtype for x in (a, b))
    dtype = call.wide if call.dtype == DataType.bool or (call.dtype == DataType.float16 and not exact) else call.dtype
    return call.value(a, dtype), call.value(b, dtype)


def _binary(names: str, formula: Callable[[Value, Value], Value]) -> None:
    rule(names)(lambda call, a, b: formula(*_operands(call, a, b)))


def _unary(names: str, formula: Callable[[Value], Value]) -> None:
    """In float32."""
    rule(names)(lambda call, x: formula(floats(x)))


def _rounding(name: str, formula: Callable[[Value], Value]) -> None:
    rule(name)(lambda call, x: formula(x) if is_float(x) else x)


def _comparison(name: str, formula: Callable[[Value, Value], Value]) -> None:
    def compare(call: Call, a: Operand, b: Operand) -> Value:
        dtype = _core.narrowed(data_type(torch.result_type(call.argument(0), call.argument(1))))
        dtype = dtype if dtype in (DataType.float32, DataType.float16) else DataType.int32
        # An int64's bounds serve as infinities.
        bound = math.inf if dtype != DataType.int32 else 2**31 - 1
        a, b = (x if isinstance(x, Value) else max(min(x, bound), -bound - 1) for x in (a, b))
        return formula(call.value(a, dtype), call.value(b, dtype))

    RULES[name] = compare


@rule("add")
def _add(call: Call, a: Operand, b: Operand, alpha: float = 1) -> Value:
    x, y = _operands(call, a, b)
    return x + (y if alpha == 1 else y * alpha)


@rule("sub")
def _sub(call: Call, a: Operand, b: Operand, alpha: float = 1) -> Value:
    x, y = _operands(call, a, b)
    return x - (y if alpha == 1 else y * alpha)


def _floor(x: Value) -> Value:
    return apply(ScalarOp.floor, x)


def _truncated(x: Value) -> Value:
    return select(x < 0, apply(ScalarOp.ceil, x), _floor(x))


def _remainder(a: Value, b: Value) -> Value:
    """With the divisor's sign."""
    rest = _core.truncated_remainder(a, b)
    return select(not_equal(rest, 0) & not_equal(rest < 0, b < 0), rest + b, rest)


def _floor_divide(a: Value, b: Value) -> Value:
    whole = (a - _remainder(a, b)) / b
    return select(equal(b, 0), a / b, apply(ScalarOp.round, whole)) if is_float(a) else whole


@rule("div")
def _div(call: Call, a: Operand, b: Operand, rounding_mode: str | None = None) -> Value:
    x, y = _operands(call, a, b)
    if rounding_mode == "floor":
        return _floor_divide(x, y)
    return _truncated(x / y) if rounding_mode == "trunc" and is_float(x) else x / y


def _extreme(name: str, pick: Callable[[Value, Value], Value]) -> None:
    def slopes(a: Value, b: Value, y: Value) -> list[Value]:
        first = select(equal(a, b), 0.5, _core.cast(equal(a, y), y.dtype))
        return [first, 1 - first]

    def build(call: Call, a: Operand, b: Operand) -> Value:
        x, y = _operands(call, a, b)
        return _core.with_slopes(x, y, pick, slopes) if call.differentiable and is_float(x) else pick(x, y)

    RULES[name] = build


@rule("clamp")
def _clamp(call: Call, x: Value, min: Operand | None = None, max: Operand | None = None) -> Value:
    """At a tie the second operand has the gradient."""
    x = call.value(x)
    x = x if min is None else _core.maximum(call.value(min), x)
    return x if max is None else _core.minimum(call.value(max), x)


@rule("hardtanh")
def _hardtanh(call: Call, x: Value, min_val: float = -1, max_val: float = 1) -> Value:
    return _core.minimum(_core.maximum(x, min_val), max_val)


@rule("where")
def _where(call: Call, condition: Value, a: Operand, b: Operand) -> Value:
    return select(call.value(condition, DataType.bool), call.value(a), call.value(b))


@rule("pow")
def _pow(call: Call, a: Operand, b: Operand) -> Value:
    return _core.power(call.value(a, call.wide), call.value(b, call.wide))


@rule("round")
def _round(call: Call, x: Value, decimals: int = 0) -> Value:
    return apply(ScalarOp.round, floats(x) * 10.0**decimals) / 10.0**decimals if is_float(x) else x


def _tanh(x: Value) -> Value:
    return apply(ScalarOp.tanh, x)


def _expm1(x: Value) -> Value:
    return _core.with_slope(x, lambda x: _tanh(x * 0.5) * (exponential(x) + 1), lambda x, y: y + 1)


def _polynomial(x: Value, *coefficients: float) -> Operand:
    """The constant comes first."""
    return coefficients[0] if len(coefficients) == 1 else x * _polynomial(x, *coefficients[1:]) + coefficients[0]


def _erfc(x: Value) -> Value:
    def formula(x: Value) -> Value:
        # Laplace's continued fraction keeps the tail's digits.
        fraction = far = _core.minimum(_core.maximum(x, 1.5), 20)
        for k in range(24, 0, -1):
            fraction = far + k / 2 / fraction
        return select(x > 1.5, exponential(-far * far) / math.sqrt(math.pi) / fraction, 1 - _core.error_function(x))

    return _core.with_slope(x, formula, lambda x, y: exponential(-x * x) * (-2 / math.sqrt(math.pi)))


def _erfinv(x: Value) -> Value:
    def formula(x: Value) -> Value:
        # Winitzki's estimate, and then Newton's method.
        size = absolute(x)
        log = _core.log_one_plus(-size) + _core.log_one_plus(size)
        middle = log * 0.5 + 2 / (math.pi * 0.147)
        y = _core.square_root(_core.maximum(_core.square_root(middle * middle - log / 0.147) - middle, 0))
        for _ in range(2):
            excess = select(size < 0.5, _core.error_function(y) - size, (1 - size) - _erfc(y))
            y = y - excess * exponential(y * y) * (math.sqrt(math.pi) / 2)
        return select(equal(size, 1), math.inf, y) * _core.sign(x)

    return _core.with_slope(x, formula, lambda x, y: exponential(y * y) * (math.sqrt(math.pi) / 2))


_SHIFT = 6


def _digamma(x: Value) -> Value:
    """The asymptotic series at x + 6, and the reflection formula."""
    z = select(x < 0, 1 - x, x)
    inverse = 1 / (z + _SHIFT)
    y = logarithm(z + _SHIFT) - inverse * 0.5 - _polynomial(inverse * inverse, 0, 1 / 12, -1 / 120, 1 / 252)
    for k in range(_SHIFT):
        y = y - 1 / (z + k)
    angle = select(x < 0, (x - _floor(x)) * math.pi, 1)
    return select(x < 0, y - _core.cosine(angle) / _core.sine(angle) * math.pi, y)


def _lgamma(x: Value) -> Value:
    def formula(x: Value) -> Value:
        z = select(x < 0, 1 - x, x)
        far = z + _SHIFT
        y = (z - 0.5) * logarithm(far) - far + math.log(2 * math.pi) / 2
        y = y + _polynomial(1 / (far * far), 1 / 12, -1 / 360, 1 / 1260) / far
        ratio = z / far
        for k in range(1, _SHIFT):
            ratio = ratio * ((z + k) / far)
        y = y - logarithm(ratio)
        return select(x < 0, math.log(math.pi) - logarithm(_core.sine((x - _floor(x)) * math.pi)) - y, y)

    return _core.with_slope(x, formula, lambda x, y: _digamma(x))


def _sign_bit(x: Value) -> Value:
    return (x < 0) | (1 / _core.detach(floats(x)) < 0)


@rule("atan2")
def _atan2(call: Call, a: Value, b: Value) -> Value:
    def formula(y: Value, x: Value) -> Value:
        angle = select(equal(y, 0), 0, _core.arc_tangent(absolute(y / x)))
        angle = select(_sign_bit(x), math.pi - angle, angle)
        return select(_sign_bit(y), -angle, angle)

    def slopes(y: Value, x: Value, _: Value) -> list[Value]:
        return [x / (x * x + y * y), -y / (x * x + y * y)]

    return _core.with_slopes(floats(a), floats(b), formula, slopes)


def _hypot(a: Value, b: Value) -> Value:
    scale = _core.detach(
        _core.minimum(_core.maximum(_core.maximum(absolute(floats(a)), absolute(floats(b))), 1e-30), 1e38)
    )
    a, b = floats(a) / scale, floats(b) / scale
    return _core.square_root(a * a + b * b) * scale


@rule("gelu")
def _gelu(call: Call, x: Value, approximate: str = "none") -> Value:
    if approximate == "none":
        return _core.gelu(x)
    x = floats(x)
    return x * 0.5 * (_tanh((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1)


# The next few keep the branch that is not taken finite, since its gradient is multiplied by 0.


@rule("elu")
def _elu(call: Call, x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    x = floats(x)
    return select(x > 0, x, _expm1(_core.minimum(0, x) * input_scale) * alpha) * scale


@rule("celu")
def _celu(call: Call, x: Value, alpha: float = 1) -> Value:
    return _elu(call, x, alpha, 1, 1 / alpha)


@rule("softplus")
def _softplus(call: Call, x: Value, beta: float = 1, threshold: float = 20) -> Value:
    x = floats(x)
    return select(x * beta > threshold, x, _core.softplus(x * beta) / beta)


@rule("log_sigmoid_forward")
def _log_sigmoid(call: Call, x: Value) -> list[Value | None]:
    return [-_core.softplus(-floats(x)), call.filled(list(call.results[1].shape), 0)]


def _bitwise(name: str, op: ScalarOp) -> None:
    rule(f"bitwise_{name}")(lambda call, a, b: apply(op, call.value(a), call.value(b)))
    rule(f"logical_{name}")(lambda call, a, b: apply(op, call.value(a), call.value(b)))


@rule("bitwise_not")
def _bitwise_not(call: Call, x: Value) -> Value:
    return _core.logical_not(x) if x.dtype == DataType.bool else -1 - call.value(x, DataType.int32)


@rule("_to_copy to clone alias contiguous lift_fresh lift_fresh_copy alias_copy convert_element_type")
def _same(call: Call, x: Value, *args: Any, **kwargs: Any) -> Value:
    return x


@rule("copy fill")
def _copy(call: Call, x: Value, source: Operand, non_blocking: bool = False) -> Value:
    return call.value(source)


_binary("mul", operator.mul)
_binary("fmax", lambda a, b: select(not_equal(b, b) | (a >= b), a, b))
_binary("fmin", lambda a, b: select(not_equal(b, b) | (a <= b), a, b))
_binary("hypot", _hypot)
_binary("floor_divide", _floor_divide)
_binary("remainder", _remainder)
_binary("fmod", _core.truncated_remainder)
_binary("bitwise_left_shift __lshift__", lambda a, b: apply(ScalarOp.shift_left, a, b))
_binary("bitwise_right_shift __rshift__", lambda a, b: apply(ScalarOp.shift_right, a, b))
_extreme("maximum", _core.maximum)
_extreme("minimum", _core.minimum)
_bitwise("and", ScalarOp.bit_and)
_bitwise("or", ScalarOp.bit_or)
_bitwise("xor", ScalarOp.bit_xor)
_comparison("eq", equal)
_comparison("ne", not_equal)
_comparison("lt", operator.lt)
_comparison("le", operator.le)
_comparison("gt", operator.gt)
_comparison("ge", operator.ge)
_rounding("floor", _floor)
_rounding("ceil", lambda x: apply(ScalarOp.ceil, x))
_rounding("trunc", _truncated)

rule("detach")(lambda call, x: _core.detach(x) if call.differentiable and is_float(x) else x)
rule("neg")(lambda call, x: -x)
rule("abs")(lambda call, x: absolute(x))
rule("relu")(lambda call, x: _core.maximum(x, 0))
rule("sign sgn")(lambda call, x: _core.sign(call.value(x, call.wide)))
rule("logical_not")(lambda call, x: _core.logical_not(x))
rule("isnan")(lambda call, x: not_equal(x, x))
rule("sigmoid")(lambda call, x: _core.sigmoid(call.value(x)))
rule("tanh")(lambda call, x: _tanh(call.value(x)))
_unary("isinf", lambda x: equal(absolute(x), math.inf))
_unary("signbit", _sign_bit)
_unary("reciprocal", lambda x: 1 / x)
_unary("sqrt", _core.square_root)
_unary("rsqrt", lambda x: 1 / _core.square_root(x))
_unary("exp", exponential)
_unary("exp2", lambda x: exponential(x * math.log(2)))
_unary("expm1", _expm1)
_unary("log", logarithm)
_unary("log2", lambda x: logarithm(x) / math.log(2))
_unary("log10", lambda x: logarithm(x) / math.log(10))
_unary("log1p", _core.log_one_plus)
_unary("sin", _core.sine)
_unary("cos", _core.cosine)
_unary("tan", lambda x: _core.sine(x) / _core.cosine(x))
_unary("asin", _core.arc_sine)
_unary("acos", _core.arc_cosine)
_unary("atan", _core.arc_tangent)
_unary("sinh", lambda x: (_expm1(x) - _expm1(-x)) * 0.5)
_unary("cosh", lambda x: (exponential(x) + exponential(-x)) * 0.5)
_unary("asinh", _core.area_sine)
_unary("acosh", _core.area_cosine)
_unary("atanh", _core.area_tangent)
_unary("erf", _core.error_function)
_unary("erfc", _erfc)
_unary("erfinv", _erfinv)
_unary("lgamma", _lgamma)
_unary("digamma", _digamma)
_unary("mish", lambda x: x * _tanh(_core.softplus(x)))
