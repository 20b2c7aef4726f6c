#include "compiler/ops/division.hpp"

#include <cmath>
#include <limits>

#include "compiler/graph/evaluate.hpp"
#include "compiler/graph/placement.hpp"

namespace ipusim::compiler {
namespace {

constexpr int float_digits = std::numeric_limits<float>::digits;

/// Takes multiples of a positive divisor off `value`, until less than the divisor is left, with either sign. The
/// quotient may have `bits` bits. A rounded quotient leaves a remainder that a float holds exactly, so each step is
/// exact. It removes 24 bits.
Tensor reduced(Tensor value, Tensor divisor, int bits) {
  const Tensor negated = -divisor;
  for (; bits > 0; bits -= float_digits)
    value = multiply_add(apply(ScalarOp::round, {value / divisor}), negated, value);
  return value;
}

/// The most bits that a quotient by `b` can have, for operands that came from `type`.
int quotient_bits(Tensor b, DataType type) {
  const NumberFormat& format = format_of(type);
  // The largest value is below 2^(max_exponent + 1), and the smallest subnormal one is 2^(1 - bias - fraction_bits).
  const int whole_range = format.max_exponent() + format.bias() + format.fraction_bits;
  if (whole_range <= std::numeric_limits<float>::max_exponent) return whole_range;
  const double size = b.node().known && b.elements() == 1 ? std::abs(evaluate(b).real(0)) : 0;
  return size >= 1 && std::isfinite(size) ? std::numeric_limits<float>::max_exponent - std::ilogb(size) : whole_range;
}

Tensor remainder_value(Tensor a, Tensor b, int bits) {
  const Tensor size = absolute(a);
  const Tensor divisor = absolute(b);
  Tensor rest = size;
  if (bits > std::numeric_limits<float>::max_exponent) {
    // Such a quotient would overflow a float, so large multiples of the divisor are taken off first.
    bits = 4 * float_digits;
    const auto larger = [](Tensor x) { return select(less(x, 0x1p32), x * 0x1p96, x); };
    const Tensor middle = larger(divisor);
    rest = reduced(reduced(rest, larger(middle), bits), middle, bits);
  }
  rest = reduced(rest, divisor, bits);
  rest = select(less(rest, 0), rest + divisor, rest);
  return select(less(size, divisor), a, select(less(a, 0), -rest, rest));
}

/// The truncated remainder of two floats, as float32.
Tensor wide_remainder(Tensor a, Tensor b) {
  const int bits = quotient_bits(b, b.dtype() == a.dtype() ? a.dtype() : DataType::float32);
  return with_slopes(
      widened(a), cast(b, DataType::float32), [bits](Tensor x, Tensor y) { return remainder_value(x, y, bits); },
      [](Tensor dividend, Tensor divisor, Tensor rest) {
        return Tensors{rest.graph().filled({rest.dtype(), {}}, 1),
                       apply(ScalarOp::round, {(rest - dividend) / divisor})};
      });
}

/// Where truncating the quotient has rounded it up.
Tensor rounded_up(Tensor rest, Tensor divisor) {
  return logical_and(not_equal(less(rest, 0), less(divisor, 0)), not_equal(rest, 0));
}

}  // namespace

Tensor truncated_remainder(Tensor a, Tensor b) {
  return is_float(a.dtype()) ? cast(wide_remainder(a, b), a.dtype()) : apply(ScalarOp::rem, {a, b});
}

Tensor floored_remainder(Tensor a, Tensor b) {
  const Tensor rest = truncated_remainder(a, b);
  // Adding the divisor only where it is needed keeps an unused sum from overflowing. Adding -0 changes no float.
  return rest + select(rounded_up(rest, b), b, -0.0);
}

Tensor floored_quotient(Tensor a, Tensor b) {
  if (!is_float(a.dtype())) return a / b - cast(rounded_up(truncated_remainder(a, b), b), a.dtype());
  const Tensor dividend = widened(a);
  const Tensor divisor = cast(b, DataType::float32);
  const Tensor plain = dividend / divisor;
  const Directed quietly(a.graph(), &Directives::quiet, true);
  // The rounded quotient may reach a whole number that the exact one lies below, so the remainder is taken off first.
  const Tensor rest = wide_remainder(a, b);
  const Tensor near = (dividend - rest) / divisor - cast(rounded_up(rest, divisor), DataType::float32);
  const Tensor below = apply(ScalarOp::floor, {near});
  const Tensor whole = select(less(0.5, near - below), below + 1, below);
  return detach(cast(select(equal(divisor, 0), plain, select(equal(near, 0), plain * 0, whole)), a.dtype()));
}

}  // namespace ipusim::compiler
