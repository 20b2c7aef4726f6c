#include "compiler/ops/powers.hpp"

#include <cmath>

#include "compiler/graph/evaluate.hpp"
#include "compiler/graph/placement.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

Tensor floor_of(Tensor x) { return apply(ScalarOp::floor, {x}); }
Tensor either(Tensor a, Tensor b) { return apply(ScalarOp::bit_or, {a, b}); }
Tensor bits_of(Tensor x, double mask) { return apply(ScalarOp::bit_and, {x, mask}); }

/// Whether arithmetic on `x` that is added now stands for int64.
bool computes_int64(Tensor x) {
  const Integers directed = x.graph().directives().integers;
  return x.dtype() == DataType::int32 &&
         (directed == Integers::as_operands ? x.node().is_int64() : directed == Integers::int64);
}

Tensor whole_power(Tensor base, int64_t exponent) {
  if (exponent == 1) return base;
  const Tensor root = whole_power(base, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * base;
}

/// Goes from the exponent's highest bit down, so that no value on the way is larger than the result.
Tensor integer_power(Tensor base, Tensor exponent) {
  int bits = size_of(exponent.dtype()) == 1 ? 8 : 31;
  exponent = widened(exponent);
  // To a negative power, 1 and -1 give what they do to its lowest bit.
  const Tensor negative = less(exponent, 0);
  Tensor count = select(negative, bits_of(exponent, 1), exponent);
  if (computes_int64(base) && !(base.node().known && exponent.node().known)) {
    // On the device, the 32nd power of any other base is an overflow already.
    bits = 6;
    count = select(less(count, 32), count, bits_of(count, 1) + 32);
  }
  const auto factor = [&](int bit) { return select(not_equal(bits_of(count, std::exp2(bit)), 0), base, 1); };
  Tensor result = factor(bits - 1);
  for (int bit = bits - 1; bit-- > 0;) result = result * result * factor(bit);
  const Tensor is_unit = either(equal(widened(base), 1), equal(widened(base), -1));
  return select(logical_and(negative, logical_not(is_unit)), 0, result);
}

Tensor real_power_value(Tensor base, Tensor exponent) {
  const Tensor size = absolute(base);
  const Tensor magnitude =
      select(either(equal(size, 1), equal(exponent, 1)), size, exponential(exponent * logarithm(size)));
  // Only its reciprocal shows that -0 is negative.
  const Tensor has_sign = less(base + 1 / base, 0);
  const Tensor is_odd = equal(multiply_add(floor_of(exponent * 0.5), -2, exponent), 1);
  const Tensor is_complex =
      logical_and(logical_and(less(base, 0), less(size, HUGE_VAL)), not_equal(floor_of(exponent), exponent));
  const Tensor value = select(logical_and(has_sign, is_odd), -magnitude, magnitude);
  return select(equal(exponent, 0), 1, select(is_complex, std::nan(""), value));
}

Tensor real_power(Tensor base, Tensor exponent) {
  return with_slopes(base, exponent, real_power_value, [](Tensor a, Tensor b, Tensor y) {
    return Tensors{select(equal(b, 0), 0, b * real_power_value(a, b - 1)), select(equal(a, 0), 0, y * logarithm(a))};
  });
}

/// The instructions take their amount modulo 32, so an int64 is shifted in three steps, by up to 63 in all.
Tensor shifted(ScalarOp op, Tensor x, Tensor amount) {
  for (const Tensor& operand : {x, amount}) {
    if (is_float(operand.dtype()) || operand.dtype() == DataType::boolean)
      throw InputError("a shift takes integers, not {}", name_of(operand.dtype()));
  }
  const bool int64 = computes_int64(x);
  const Directed alike = with_integers(x.graph(), int64 ? DataType::int64 : DataType::int32);
  const double most = int64 ? 63 : 31;
  amount = widened(amount);
  const Tensor fits = logical_and(less_equal(0, amount), less_equal(amount, most));
  amount = select(fits, amount, most);
  Tensor value = op == ScalarOp::shift_left ? select(fits, widened(x), 0) : widened(x);
  if (!int64) return cast(apply(op, {value, amount}), x.dtype());
  const Tensor half = apply(ScalarOp::shift_right, {amount, 1});
  for (const Tensor& step : {half, half, bits_of(amount, 1)}) value = apply(op, {value, step});
  return value;
}

}  // namespace

Tensor power(Tensor base, Tensor exponent) {
  base = broadcast_to(base, broadcast_shapes(base.shape(), exponent.shape()));
  if (exponent.node().known && exponent.elements() == 1) {
    const double value = evaluate(exponent).real(0);
    // Each product of floats adds to the error.
    const double most_multiplied = is_float(base.dtype()) ? 64 : 0x1p53 - 1;
    if (value >= 1 && value <= most_multiplied && value == std::floor(value)) {
      return in_single_precision(base, [&](Tensor wide) { return whole_power(wide, static_cast<int64_t>(value)); });
    }
    if (value == 0.5 && is_float(base.dtype())) return square_root(base);
  }
  if (!is_float(base.dtype()) && !is_float(exponent.dtype())) return integer_power(base, exponent);
  const Tensor result = real_power(cast(base, DataType::float32), cast(exponent, DataType::float32));
  if (is_float(base.dtype())) return cast(result, base.dtype());
  // A whole power must not come out just below the integer that it is. Neither way may overflow where it is not used.
  const Tensor whole = equal(floor_of(exponent), exponent);
  return select(whole, integer_power(base, cast(select(whole, exponent, 0), DataType::int32)),
                cast(select(whole, 0, result), base.meant_dtype()));
}

Tensor shifted_left(Tensor x, Tensor amount) { return shifted(ScalarOp::shift_left, x, amount); }

Tensor shifted_right(Tensor x, Tensor amount) { return shifted(ScalarOp::shift_right, x, amount); }

}  // namespace ipusim::compiler
