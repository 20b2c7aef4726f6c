"""The activation functions that are not rows of the shared table, and the backward operations of all of them."""

import math

from ipusim import _core
from ipusim._core import Value, exponential, hyperbolic_tangent, select, sigmoid
from ipusim.torch.rules.exponents import clamped
from ipusim.torch.rules.table import Call, floats, formula, rule


@rule("threshold")
def _threshold(call: Call, x: Value, threshold: float, value: float) -> Value:
    return select(x <= call.chosen(threshold), call.chosen(value), x)


@rule("threshold_backward")
def _threshold_backward(call: Call, gradient: Value, x: Value, threshold: float) -> Value:
    return select(x <= threshold, 0, gradient)


@rule("hardtanh_backward")
def _hardtanh_backward(call: Call, gradient: Value, x: Value, min_val: float, max_val: float) -> Value:
    return select((x <= min_val) | (x >= max_val), 0, gradient)


@rule("hardshrink_backward softshrink_backward")
def _outside(call: Call, gradient: Value, x: Value, lambd: float) -> Value:
    return select(_core.absolute(x) <= lambd, 0, gradient)


rule("hardshrink")(lambda call, x, lambd=0.5: _outside(call, x, x, lambd))
formula("softshrink")(lambda x, lambd=0.5: x - clamped(x, -lambd, lambd))
formula("leaky_relu_backward")(lambda gradient, x, slope, is_result: select(x > 0, gradient, gradient * slope))
formula("hardsigmoid_backward")(lambda gradient, x: select(_core.absolute(x) < 3, gradient / 6, 0))
formula("sigmoid_backward")(lambda gradient, y: gradient * (1 - y) * y)
formula("tanh_backward")(lambda gradient, y: gradient * (1 - y * y))
formula("log_sigmoid_backward")(lambda gradient, x, buffer: gradient * sigmoid(-x))


@formula("hardswish_backward")
def _hardswish_backward(gradient: Value, x: Value) -> Value:
    return select(x <= -3, 0, select(x < 3, gradient * (x / 3 + 0.5), gradient))


@formula("silu_backward")
def _silu_backward(gradient: Value, x: Value) -> Value:
    share = sigmoid(x)
    return gradient * share * (x * (1 - share) + 1)


@formula("mish_backward")
def _mish_backward(gradient: Value, x: Value) -> Value:
    share = hyperbolic_tangent(_core.softplus(x))
    return gradient * (share + x * sigmoid(x) * (1 - share * share))


@rule("log_sigmoid_forward")
def _log_sigmoid(call: Call, x: Value) -> list[Value]:
    """The second result is for the host's backward operation, and ours does not read it."""
    return [-_core.softplus(-floats(x)), call.filled(list(call.results[1].shape), 0)]


@formula("softplus")
def _softplus(x: Value, beta: float = 1, threshold: float = 20) -> Value:
    return select(x * beta > threshold, x, _core.softplus(x * beta) / beta)


@formula("softplus_backward")
def _softplus_backward(gradient: Value, x: Value, beta: float, threshold: float) -> Value:
    return select(x * beta > threshold, gradient, gradient * sigmoid(x * beta))


@formula("elu_backward")
def _elu_backward(gradient: Value, alpha: float, scale: float, input_scale: float, is_result: bool, x: Value) -> Value:
    below = x + alpha * scale if is_result else exponential(x * input_scale) * (alpha * scale)
    return gradient * select(x <= 0, below * input_scale, scale)


#: GELU's approximation is x (1 + tanh(_GELU_SCALE (x + _GELU_CUBIC x^3))) / 2.
_GELU_SCALE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


@rule("gelu")
def _gelu(call: Call, x: Value, approximate: str = "none") -> Value:
    with _core.quietly(call.graph):
        return _core.gelu(x) if approximate == "none" else _core.approximate_gelu(x)


@formula("gelu_backward")
def _gelu_backward(gradient: Value, x: Value, approximate: str = "none") -> Value:
    if approximate == "none":
        density = exponential(x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
        return gradient * ((_core.error_function(x * math.sqrt(0.5)) + 1) * 0.5 + x * density)
    t = hyperbolic_tangent((x + x * x * x * _GELU_CUBIC) * _GELU_SCALE)
    return gradient * (t + 1 + x * (1 - t * t) * (x * x * (3 * _GELU_CUBIC) + 1) * _GELU_SCALE) * 0.5
