#include "compiler/graph/functions.hpp"

#include <cmath>
#include <numbers>

#include "compiler/graph/evaluate.hpp"
#include "spec/error.hpp"

namespace ipusim::compiler {
namespace {

/// Coefficients run from the constant term up.
Tensor polynomial(Tensor x, std::initializer_list<double> coefficients) {
  auto next = std::rbegin(coefficients);
  Operand sum = *next++;
  for (; next != std::rend(coefficients); ++next) sum = multiply_add(sum, x, *next);
  return sum.tensor;
}

Tensor floor_of(Tensor x) { return apply(ScalarOp::floor, {x}); }

Tensor is_odd(Tensor whole) { return not_equal(floor_of(whole * 0.5) * 2, whole); }

/// sin(x + phase * pi).
Tensor shifted_sine(Tensor x, double phase) {
  constexpr double pi = std::numbers::pi;
  constexpr double pi_high = static_cast<float>(pi);
  constexpr double pi_middle = static_cast<float>(pi - pi_high);
  const auto without = [&](Tensor angle, Tensor half_turns) {
    for (const double part : {pi_high, pi_middle, pi - pi_high - pi_middle})
      angle = multiply_add(half_turns, -part, angle);
    return angle;
  };
  // A float cannot count the turns of a large angle exactly, so most of them are taken off first.
  const Tensor size = absolute(x);
  const Tensor coarse = without(x, apply(ScalarOp::round, {x * (0.5 / pi)}) * 2);
  x = select(less(size, 1e6), x, select(less(size, 0x1p36), coarse, std::nan("")));
  const Tensor turns = apply(ScalarOp::round, {multiply_add(x, 1 / pi, phase)});
  const Tensor r = without(x, turns - phase);
  const Tensor value =
      r * polynomial(r * r, {1., -1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800, 1. / 6227020800});
  return select(is_odd(turns), -value, value);
}

Tensor whole_power(Tensor base, int64_t exponent) {
  if (exponent == 1) return base;
  const Tensor root = whole_power(base, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * base;
}

Tensor integer_power(Tensor base, Tensor exponent) {
  constexpr int exponent_bits = 5;
  Tensor result = base.graph().filled({base.dtype(), {}}, 1);
  Tensor square = base;
  for (int bit = 0; bit < exponent_bits; ++bit, square = square * square) {
    result =
        select(cast(apply(ScalarOp::bit_and, {exponent, std::exp2(bit)}), DataType::boolean), result * square, result);
  }
  // With a greater or negative exponent only the bases -1, 0 and 1 give a result that is whole and fits.
  const Tensor small = logical_and(less_equal(0, exponent), less(exponent, 1 << exponent_bits));
  return select(small, result, select(equal(absolute(base), 1), result, 0));
}

Tensor real_power_value(Tensor base, Tensor exponent) {
  const Tensor magnitude = select(equal(absolute(base), 1), 1, exponential(exponent * logarithm(absolute(base))));
  const Tensor of_negative =
      select(equal(floor_of(exponent), exponent), select(is_odd(exponent), -magnitude, magnitude), std::nan(""));
  return select(equal(exponent, 0), 1, select(less(base, 0), of_negative, magnitude));
}

Tensor real_power(Tensor base, Tensor exponent) {
  return with_slopes(base, exponent, real_power_value, [](Tensor a, Tensor b, Tensor y) {
    return Tensors{select(equal(b, 0), 0, b * real_power_value(a, b - 1)), select(equal(a, 0), 0, y * logarithm(a))};
  });
}

/// Works in float32.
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

Tensor sigmoid_value(Tensor x) { return 1 / (1 + exponential(-x)); }

Tensor softplus_value(Tensor x) {
  // log(1 + e) loses a small e to rounding. Scaling by how 1 + e was rounded restores it.
  const Tensor e = exponential(-absolute(x));
  const Tensor sum = e + 1;
  return maximum(x, 0) + select(equal(sum, 1), e, logarithm(sum) * e / (sum - 1));
}

Tensor remainder_value(Tensor a, Tensor b) {
  const Tensor size = absolute(a);
  const Tensor divisor = absolute(b);
  // The rounded quotient may be one too many, which leaves a negative rest. Each step is exact.
  const auto reduce_once = [&](Tensor value) {
    const Tensor rest = multiply_add(-floor_of(value / divisor), divisor, value);
    return select(less(rest, 0), rest + divisor, rest);
  };
  const Tensor rest = select(less(size, divisor), size, reduce_once(reduce_once(size)));
  return select(less(a, 0), -rest, rest);
}

}  // namespace

Tensor error_function(Tensor x) {
  return smooth(x, error_function_value,
                [](Tensor t, Tensor) { return exponential(-(t * t)) * (2 * std::numbers::inv_sqrtpi); });
}

Tensor sigmoid(Tensor x) {
  return smooth(x, sigmoid_value, [](Tensor, Tensor y) { return y * (1 - y); });
}

Tensor softplus(Tensor x) {
  return smooth(x, softplus_value, [](Tensor t, Tensor) { return sigmoid_value(t); });
}

Tensor gelu(Tensor x) {
  return in_single_precision(
      x, [](Tensor wide) { return wide * multiply_add(error_function(wide * (1 / std::numbers::sqrt2)), 0.5, 0.5); });
}

Tensor sign(Tensor x) {
  return select(less(0, x), 1, select(less(x, 0), x.graph().filled({x.dtype(), {}}, -1), detach(x)));
}

Tensor sine(Tensor x) {
  return smooth(
      x, [](Tensor t) { return shifted_sine(t, 0); }, [](Tensor t, Tensor) { return shifted_sine(t, 0.5); });
}

Tensor cosine(Tensor x) {
  return smooth(
      x, [](Tensor t) { return shifted_sine(t, 0.5); }, [](Tensor t, Tensor) { return -shifted_sine(t, 0); });
}

Tensor power(Tensor base, Tensor exponent) {
  base = broadcast_to(base, broadcast_shapes(base.shape(), exponent.shape()));
  if (exponent.node().known && exponent.elements() == 1) {
    const double value = evaluate(exponent).real(0);
    if (value >= 1 && value <= 64 && value == std::floor(value)) {
      return in_single_precision(base, [&](Tensor wide) { return whole_power(wide, static_cast<int64_t>(value)); });
    }
    if (value == 0.5 && is_float(base.dtype())) return square_root(base);
  }
  if (!is_float(base.dtype()) && !is_float(exponent.dtype()))
    return integer_power(base, cast(exponent, DataType::int32));
  const Tensor result = real_power(cast(base, DataType::float32), cast(exponent, DataType::float32));
  if (is_float(base.dtype())) return cast(result, base.dtype());
  // A whole power must not come out just below the integer that it is.
  const Tensor whole = equal(floor_of(exponent), exponent);
  return select(whole, integer_power(base, cast(exponent, DataType::int32)), cast(result, base.dtype()));
}

Tensor truncated_remainder(Tensor a, Tensor b) {
  if (!is_float(a.dtype())) return apply(ScalarOp::rem, {a, b});
  return in_single_precision(a, [&](Tensor wide) {
    return with_slopes(wide, cast(b, wide.dtype()), remainder_value, [](Tensor dividend, Tensor divisor, Tensor rest) {
      return Tensors{rest.graph().filled({rest.dtype(), {}}, 1), apply(ScalarOp::round, {(rest - dividend) / divisor})};
    });
  });
}

Tensor softmax(Tensor x, const Shape& axes) {
  return in_single_precision(x, [&](Tensor wide) {
    const Tensor weights = exponential(wide - detach(reduce(wide, ScalarOp::max, axes)));
    return weights / reduce(weights, ScalarOp::add, axes);
  });
}

Tensor log_softmax(Tensor x, const Shape& axes) {
  return in_single_precision(x, [&](Tensor wide) {
    const Tensor shifted = wide - detach(reduce(wide, ScalarOp::max, axes));
    return shifted - logarithm(reduce(exponential(shifted), ScalarOp::add, axes));
  });
}

Standardized standardize(Tensor x, const Shape& axes, double epsilon) {
  const Tensor wide = cast(x, DataType::float32);
  const Tensor centre = mean(wide, axes);
  const Tensor centred = wide - centre;
  const Tensor inverse_deviation = 1 / square_root(mean(centred * centred, axes) + epsilon);
  return {cast(centred * inverse_deviation, x.dtype()), centre, inverse_deviation};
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

Tensor cumulative_sum(Tensor x, int64_t axis) {
  const int64_t extent = x.shape()[checked_axis(axis, x.rank())];
  return in_single_precision(x, [&](Tensor sums) {
    const Tensor zero = x.graph().filled({sums.dtype(), {}}, 0);
    for (int64_t reach = 1; reach < extent; reach *= 2) sums = sums + pad(sums, axis, reach, -reach, zero);
    return sums;
  });
}

}  // namespace ipusim::compiler
