"""The error, gamma and modified Bessel functions, and their relatives. The formulas are in the NIST Digital Library of
Mathematical Functions (DLMF), unless they name another source."""

import math
from collections.abc import Callable

from ipusim import _core
from ipusim._core import ScalarOp, Value, absolute, apply, equal, exponential, logarithm, select
from ipusim.torch.rules.table import Operand, decomposition, formula


def _polynomial(x: Value, *coefficients: float) -> Value:
    """The constant comes first."""
    rest: Operand = coefficients[1] if len(coefficients) == 2 else _polynomial(x, *coefficients[1:])
    return x * rest + coefficients[0]


# The error function. Beyond this, 1 - erf(x) would lose too many digits.
_TAIL = 1.5


def _scaled_tail(x: Value) -> Value:
    """exp(x^2) erfc(x), by Laplace's continued fraction."""
    fraction = x
    for k in range(24, 0, -1):
        fraction = x + k / 2 / fraction
    return 1 / math.sqrt(math.pi) / fraction


@formula("erfc")
def erfc(x: Value) -> Value:
    return select(x > _TAIL, exponential(-x * x) * _scaled_tail(x), 1 - _core.error_function(x))


@formula("special_erfcx")
def _erfcx(x: Value) -> Value:
    return select(x > _TAIL, _scaled_tail(x), exponential(x * x) * (1 - _core.error_function(x)))


@formula("erfinv")
def _erfinv(x: Value) -> Value:
    """Winitzki's estimate, and then Newton's method."""
    size = absolute(x)
    log = _core.log_one_plus(-size) + _core.log_one_plus(size)
    middle = log * 0.5 + 2 / (math.pi * 0.147)
    y = _core.square_root(_core.maximum(_core.square_root(middle * middle - log / 0.147) - middle, 0))
    for _ in range(2):
        excess = select(size < 0.5, _core.error_function(y) - size, (1 - size) - erfc(y))
        y = y - excess * exponential(y * y) * (math.sqrt(math.pi) / 2)
    return select(equal(size, 1), math.inf, y) * _core.sign(x)


@formula("special_log_ndtr")
def _log_normal_share(x: Value) -> Value:
    t = x * math.sqrt(0.5)
    return select(x < -1, logarithm(_erfcx(-t) * 0.5) - t * t, _core.log_one_plus(erfc(t) * -0.5))


@formula("special_ndtri")
def _normal_quantile(p: Value) -> Value:
    """Abramowitz and Stegun's estimate 26.2.23, and a step of Newton's method on the logarithm of the tail."""
    tail = _core.minimum(p, 1 - p)
    log = logarithm(tail)
    t = _core.square_root(log * -2)
    z = t - _polynomial(t, 2.515517, 0.802853, 0.010328) / _polynomial(t, 1, 1.432788, 0.189269, 0.001308)
    scaled = _erfcx(z * math.sqrt(0.5))
    z = z + (logarithm(scaled * 0.5) - z * z * 0.5 - log) * scaled * math.sqrt(math.pi / 2)
    z = select(equal(tail, 0), math.inf, select(equal(tail, 0.5), 0, z))
    return select(p < 0.5, -z, z)


# The gamma function. Its asymptotic series are taken so far to the right of the argument, and a negative argument is
# reflected.
_SHIFT = 6


def _angle_from_pole(x: Value) -> Value:
    return (x - apply(ScalarOp.round, x)) * math.pi


@formula("lgamma")
def _lgamma(x: Value) -> Value:
    z = select(x < 0, 1 - x, x)
    far = z + _SHIFT
    y = (z + 0.5) * logarithm(far) - far + math.log(2 * math.pi) / 2
    y = y + _polynomial(1 / (far * far), 1 / 12, -1 / 360, 1 / 1260) / far
    ratio = (z + 1) / far
    for k in range(2, _SHIFT):
        ratio = ratio * ((z + k) / far)
    y = select(equal(z, 1) | equal(z, 2), 0, y - logarithm(ratio) - logarithm(z))
    angle = _angle_from_pole(x)
    reflected = math.log(math.pi) - logarithm(absolute(_core.sine(angle))) - y
    is_infinite = equal(absolute(x), math.inf) | ((x < 0) & equal(angle, 0))
    return select(is_infinite, math.inf, select(x < 0, reflected, y))


@formula("digamma")
def _digamma(x: Value) -> Value:
    z = select(x < 0, 1 - x, x)
    inverse = 1 / (z + _SHIFT)
    y = logarithm(z + _SHIFT) - inverse * 0.5 - _polynomial(inverse * inverse, 0, 1 / 12, -1 / 120, 1 / 252) - 1 / z
    for k in range(1, _SHIFT):
        y = y - 1 / (z + k)
    angle = _angle_from_pole(x)
    reflected = select(equal(angle, 0), math.nan, y - _core.cosine(angle) / _core.sine(angle) * math.pi)
    return select(x < 0, reflected, y)


#: B(2k) / (2k)! for k from 1.
_BERNOULLI = (1 / 12, -1 / 720, 1 / 30240, -1 / 1209600, 1 / 47900160)


def _inverse_powers(x: Value, order: int) -> Value:
    """n! times the sum of (x + k)^-(n + 1) over k from 0, for x > 0, by Euler and Maclaurin's formula."""

    def term(base: Value) -> Value:
        return exponential(math.lgamma(order + 1) - logarithm(base) * (order + 1))

    shift = _SHIFT + order
    far = x + shift
    series = [bernoulli * math.prod(range(order + 1, order + 2 * k)) for k, bernoulli in enumerate(_BERNOULLI, 1)]
    first = exponential(math.lgamma(order) - logarithm(far) * order)
    result = first + term(far) * (_polynomial(1 / (far * far), *series) / far + 0.5)
    for k in reversed(range(shift)):
        result = result + term(x + k)
    return result


@formula("polygamma")
def _polygamma(order: int, x: Value) -> Value:
    if order == 0:
        return _digamma(x)
    # For a negative x, the terms with a negative base are the difference of two such sums.
    sign, floor = (-1) ** (order + 1), apply(ScalarOp.floor, x)
    right = _inverse_powers(select(x < 0, x - floor, x), order)
    both = right + _inverse_powers(floor + 1 - x, order) * sign - _inverse_powers(1 - x, order) * sign
    result: Value = select(x < 0, both, right) * sign
    if order == 1:
        return result
    # From the second order on, PyTorch has no value at infinity, and takes minus infinity for a pole.
    return select(equal(x, math.inf), math.nan, select(equal(x, -math.inf), sign * math.inf, result))


# It takes its arguments in another order than `polygamma` does, so the tracer cannot pair them by itself.
decomposition("polygamma_")(lambda x, order: x.copy_(x.polygamma(order)))


# Modified Bessel functions of the first kind. Up to this, the power series is the more exact.
_SERIES_LIMIT = 10


def _scaled_bessel(order: int) -> Callable[[Value], Value]:
    """exp(-|x|) I(x), by DLMF 10.25.2 and 10.40.1."""
    series = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(19)]
    asymptotic = [math.prod(((2 * j - 1) ** 2 - 4 * order) / (8 * j) for j in range(1, k + 1)) for k in range(9)]

    def function(x: Value) -> Value:
        size = absolute(x)
        near = _polynomial(x * x * 0.25, *series) * exponential(-size)
        far = _polynomial(1 / size, *asymptotic) / _core.square_root(size) / math.sqrt(2 * math.pi)
        if order == 1:
            near, far = near * x * 0.5, far * _core.sign(x)
        return select(size < _SERIES_LIMIT, near, far)

    return function


formula("special_i0e")(_scaled_bessel(0))
formula("special_i1e")(_scaled_bessel(1))
formula("i0 special_modified_bessel_i0")(lambda x: _scaled_bessel(0)(x) * exponential(absolute(x)))
formula("special_i1 special_modified_bessel_i1")(lambda x: _scaled_bessel(1)(x) * exponential(absolute(x)))
