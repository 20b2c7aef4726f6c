#include "compiler/ops/functions.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "compiler/graph/placement.hpp"
#include "compiler/ops/trigonometry.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

/// Coefficients run from the constant term up.
Tensor polynomial(Tensor x, std::initializer_list<double> coefficients) {
  auto next = std::rbegin(coefficients);
  Operand sum = *next++;
  for (; next != std::rend(coefficients); ++next) sum = multiply_add(sum, x, *next);
  return sum.tensor;
}

Tensor is_odd(Tensor whole) { return not_equal(apply(ScalarOp::floor, {whole * 0.5}) * 2, whole); }

/// From this size on, a float32 cannot count an angle's turns well enough. It is then a multiple of 2^-4.
constexpr double large_angle = 0x1p19;

/// A large angle without its whole turns, within 4e-7. It is written with five digits of 27 bits, and each digit is
/// multiplied by the fraction of a turn that its unit makes. A turn counts as 2^32, so whole turns wrap away.
Tensor without_turns(Tensor angle) {
  struct Digit {
    double unit;
    /// The fraction of unit / 2 pi, times 2^32: the nearest int32, and what is left over.
    double whole, rest;
  };
  constexpr Digit digits[] = {{0x1p104, 1295478839, -0.15372620172},
                              {0x1p77, 985567146, -0.34793049957},
                              {0x1p50, 355073063, 0.34304745236},
                              {0x1p23, 1841940611, -0.35449952377},
                              {0x1p-4, 42722830, -0.27647302564}};
  const Directed wrapping = with_integers(angle.graph(), DataType::int32);
  Tensor whole;
  Tensor rest;
  for (const Digit& digit : digits) {
    Tensor count = angle * (1 / digit.unit);
    if (digit.unit > 1) {
      count = apply(ScalarOp::round, {count});
      angle = multiply_add(count, -digit.unit, angle);
    }
    const Tensor part = cast(count, DataType::int32) * digit.whole;
    whole = whole ? whole + part : part;
    rest = rest ? multiply_add(count, digit.rest, rest) : count * digit.rest;
  }
  return (cast(whole, DataType::float32) + rest) * (0x1p-31 * std::numbers::pi);
}

/// sin(x + phase * pi), for an x below `large_angle`.
Tensor shifted_sine(Tensor x, double phase) {
  constexpr double pi = std::numbers::pi;
  constexpr double pi_high = static_cast<float>(pi);
  constexpr double pi_middle = static_cast<float>(pi - pi_high);
  const Tensor turns = apply(ScalarOp::round, {multiply_add(x, 1 / pi, phase)});
  const Tensor half_turns = turns - phase;
  for (const double part : {pi_high, pi_middle, pi - pi_high - pi_middle}) x = multiply_add(half_turns, -part, x);
  const Tensor value =
      x * polynomial(x * x, {1., -1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800, 1. / 6227020800});
  return select(is_odd(turns), -value, value);
}

/// sin(x + phase * pi), where no angle is above `bound`.
Tensor sinusoid(Tensor x, double phase, double bound) {
  const bool may_be_large = std::min(bound, format_of(x.dtype()).largest()) >= large_angle;
  return float_formula(x, [&](Tensor wide) {
    Tensor angle;
    const auto value = [&](Tensor t) {
      angle = may_be_large ? select(less(absolute(t), large_angle), t, without_turns(t)) : t;
      return shifted_sine(angle, phase);
    };
    return with_slope(wide, value, [&](Tensor, Tensor) { return shifted_sine(angle, phase + 0.5); });
  });
}

/// A function that is computed in float32, and whose derivative is `slope`.
Tensor smooth(Tensor x, Tensor (*function)(Tensor), Tensor (*slope)(Tensor x, Tensor y)) {
  return in_single_precision(x, [&](Tensor wide) { return with_slope(wide, function, slope); });
}

Tensor error_function_value(Tensor x) {
  // A fit of atanh(erf x) / x on [0, 4], within 1e-7 of erf in relative terms. Beyond 4, erf rounds to 1.
  const Tensor t = clamp(x, -4, 4);
  const Tensor fit = polynomial(
      t * t, {1.12837927, 0.102769054, -1.91824795e-4, -6.19792134e-4, 8.76410753e-5, -5.66925842e-6, 1.41908318e-7});
  return apply(ScalarOp::tanh, {t * fit});
}

Tensor half_gelu_value(Tensor x) {
  // A fit of logit(P(x)) / x, for the normal distribution P. Beyond 6, P rounds to 0 or 1.
  return logistic_gated(x, {1.59444527, 0.0744673272, -7.66193718e-4}, 36);
}

Tensor half_gelu_slope(Tensor x, Tensor /*y*/) {
  return in_single_precision(x, [](Tensor t) {
    const Tensor density = exponential(t * t * -0.5) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
    return multiply_add(t, density, multiply_add(error_function_value(t * (1 / std::numbers::sqrt2)), 0.5, 0.5));
  });
}

Tensor softplus_value(Tensor x) {
  // log(1 + e) loses a small e to rounding. Scaling by how 1 + e was rounded restores it.
  const Tensor e = exponential(-absolute(x));
  const Tensor sum = e + 1;
  return maximum(x, 0) + select(equal(sum, 1), e, logarithm(sum) * e / (sum - 1));
}

/// The product of tanh(x / 2) and exp(x) + 1 has no cancellation near 0.
Tensor exp_minus_one_value(Tensor x) { return apply(ScalarOp::tanh, {x * 0.5}) * (exponential(x) + 1); }

// The next two go through exp(|x| / 2), since exp(|x|) overflows before they do.

Tensor hyperbolic_sine_value(Tensor x) {
  const Tensor half = x * 0.5;
  const Tensor growth = exponential(absolute(half));
  const Tensor twice_cosine = growth + 1 / growth;
  return apply(ScalarOp::tanh, {half}) * twice_cosine * (twice_cosine * 0.5);
}

Tensor hyperbolic_cosine_value(Tensor x) {
  const Tensor growth = exponential(absolute(x) * 0.5);
  const Tensor larger = growth * 0.5 * growth;
  return larger + 0.25 / larger;
}

}  // namespace

Tensor error_function(Tensor x) {
  return smooth(x, error_function_value,
                [](Tensor t, Tensor) { return exponential(-(t * t)) * (2 * std::numbers::inv_sqrtpi); });
}

Tensor sigmoid(Tensor x) {
  const Directed quietly(x.graph(), &Directives::quiet, true);
  return apply(ScalarOp::logistic, {x});
}

Tensor logistic_gated(Tensor x, std::initializer_list<double> coefficients, double greatest_square) {
  const Directed quietly(x.graph(), &Directives::quiet, true);
  const auto step = [&](Tensor wide) { return widened(cast(wide, x.dtype())); };
  const Tensor wide = widened(x);
  auto next = std::rbegin(coefficients);
  Operand factor = *next++;
  if (next != std::rend(coefficients)) {
    Tensor square = step(wide * wide);
    if (greatest_square < HUGE_VAL) square = step(minimum(square, greatest_square));
    for (; next != std::rend(coefficients); ++next) factor = step(multiply_add(factor, square, *next));
  }
  return x * sigmoid(factor.tensor || factor.number != 1 ? cast(wide * factor, x.dtype()) : x);
}

Tensor softplus(Tensor x) {
  return smooth(x, softplus_value, [](Tensor t, Tensor) { return sigmoid(t); });
}

Tensor gelu(Tensor x) {
  if (x.dtype() == DataType::float16) return with_slope(x, half_gelu_value, half_gelu_slope);
  return float_formula(
      x, [](Tensor wide) { return wide * multiply_add(error_function(wide * (1 / std::numbers::sqrt2)), 0.5, 0.5); });
}

Tensor sign(Tensor x) {
  return select(less(0, x), 1, select(less(x, 0), x.graph().filled({x.dtype(), {}}, -1), detach(x)));
}

Tensor sine(Tensor x) { return sinusoid(x, 0, HUGE_VAL); }

Tensor cosine(Tensor x) { return sinusoid(x, 0.5, HUGE_VAL); }

Tensor cosine_within(Tensor x, double bound) { return sinusoid(x, 0.5, bound); }

Tensor tangent(Tensor x) {
  return float_formula(x, [](Tensor wide) { return sine(wide) / cosine(wide); });
}

Tensor exp_minus_one(Tensor x) {
  return smooth(x, exp_minus_one_value, [](Tensor t, Tensor) { return exponential(t); });
}

Tensor log_add_exp(Tensor a, Tensor b, double log_of_base) {
  const Tensor most = maximum(a, b);
  const Tensor tied = equal(a, b);
  // Equal infinities would give a NaN as their difference.
  const Tensor gap = select(tied, 0, minimum(a, b) - most);
  return most + log_one_plus(exponential(gap * log_of_base)) / log_of_base;
}

Tensor hyperbolic_sine(Tensor x) {
  return smooth(x, hyperbolic_sine_value, [](Tensor t, Tensor) { return hyperbolic_cosine_value(t); });
}

Tensor hyperbolic_cosine(Tensor x) {
  return smooth(x, hyperbolic_cosine_value, [](Tensor t, Tensor) { return hyperbolic_sine_value(t); });
}

Tensor softmax(Tensor x, const Shape& axes) { return softmax_as(x, axes, x.dtype(), MaskedRows::nan); }

Tensor softmax_as(Tensor x, const Shape& axes, DataType type, MaskedRows rows) {
  if (!is_float(x.dtype())) throw InputError("the input must hold floats, not {}", name_of(x.dtype()));
  if (is_narrow_float(type)) x = unwidened(x);
  Tensor most = detach(reduce(x, ScalarOp::max, axes));
  // A masked row then has powers of 0. No other row has that sum, since its greatest power is 1.
  if (rows == MaskedRows::zero) most = maximum(most, format_of(x.dtype()).lowest());
  // With fewer bits than float16 has, rounding an exponent would cost the result several units in its last place.
  const Tensor exponents = widened(x) - widened(most);
  const Tensor powers = widened(type == DataType::float16 ? exponential(rounded_step(exponents, type))
                                                          : rounded_step(exponential(exponents), type));
  Tensor sum = reduce(powers, ScalarOp::add, axes);
  if (rows == MaskedRows::zero) sum = select(equal(sum, 0), 1, sum);
  return cast(powers * (1 / sum), type);
}

Tensor log_softmax(Tensor x, const Shape& axes) {
  return in_single_precision(x, [&](Tensor wide) {
    const Tensor shifted = wide - detach(reduce(wide, ScalarOp::max, axes));
    return shifted - logarithm(reduce(exponential(shifted), ScalarOp::add, axes));
  });
}

Tensor arg_extreme(Tensor x, ScalarOp op, int64_t axis, bool last) {
  const size_t index = checked_axis(axis, x.rank());
  if (x.shape()[index] == 0) throw InputError("axis {} is empty, so it has no extreme", axis);
  // A NaN counts as the extreme, as in NumPy.
  const Tensor found = apply(ScalarOp::bit_or, {equal(x, reduce(x, op, {axis})), not_equal(x, x)});
  const Tensor candidates =
      select(found, positions(x.graph(), x.shape(), index), last ? -1 : highest_value(DataType::int32));
  return reduce(candidates, last ? ScalarOp::max : ScalarOp::min, {axis});
}

}  // namespace ipusim::compiler
