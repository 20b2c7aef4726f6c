#include "compiler/ops/trigonometry.hpp"

#include <cmath>
#include <numbers>

namespace ipusim::compiler {
namespace {

using std::numbers::pi;

/// Beyond this, x * x + 1 rounds to x * x, which may overflow.
constexpr double large = 1e8;

Tensor elementary(Tensor x, Tensor (*function)(Tensor), Tensor (*slope)(Tensor)) {
  return float_formula(
      x, [&](Tensor wide) { return with_slope(wide, function, [slope](Tensor at, Tensor) { return slope(at); }); });
}

/// Gives `size` the sign of `x`. Where `x` is a zero, the result is that zero.
Tensor with_sign_of(Tensor x, Tensor size) { return select(less(0, x), size, select(equal(x, 0), x, -size)); }

Tensor one_minus_square(Tensor x) { return (1 - x) * (1 + x); }

Tensor angle_of(Tensor x) {
  // Two identities bring the argument within tan(pi / 8), where nine terms of the series are enough.
  constexpr int terms = 9;
  const Tensor size = absolute(x);
  const Tensor steep = less(1, size);
  const Tensor ratio = select(steep, 1 / size, size);
  const Tensor turned = less(std::numbers::sqrt2 - 1, ratio);
  const Tensor t = select(turned, (ratio - 1) / (ratio + 1), ratio);
  const Tensor minus_square = -(t * t);
  Operand series = 1. / (2 * terms - 1);
  for (int term = terms - 1; term > 0; --term) series = multiply_add(series, minus_square, 1. / (2 * term - 1));
  const Tensor small = t * series;
  const Tensor angle = select(turned, small + pi / 4, small);
  return with_sign_of(x, select(steep, pi / 2 - angle, angle));
}

Tensor log_of_sum(Tensor x) {
  // Scaling by how 1 + x was rounded restores what that lost.
  const Tensor sum = x + 1;
  return select(equal(sum, 1), x, logarithm(sum) * select(less(x, large), x / (sum - 1), 1));
}

}  // namespace

Tensor arc_tangent(Tensor x) {
  return elementary(x, angle_of, [](Tensor t) { return 1 / multiply_add(t, t, 1); });
}

Tensor arc_sine(Tensor x) {
  return elementary(
      x, [](Tensor t) { return angle_of(t / square_root(one_minus_square(t))); },
      [](Tensor t) { return 1 / square_root(one_minus_square(t)); });
}

Tensor arc_cosine(Tensor x) {
  return elementary(
      x, [](Tensor t) { return 2 * angle_of(square_root(1 - t) / square_root(1 + t)); },
      [](Tensor t) { return -1 / square_root(one_minus_square(t)); });
}

Tensor area_sine(Tensor x) {
  const auto function = [](Tensor t) {
    const Tensor size = absolute(t);
    const Tensor near = log_of_sum(size + t * t / (1 + square_root(multiply_add(t, t, 1))));
    return with_sign_of(t, select(less(size, large), near, logarithm(size) + std::numbers::ln2));
  };
  return elementary(x, function, [](Tensor t) { return 1 / square_root(multiply_add(t, t, 1)); });
}

Tensor area_cosine(Tensor x) {
  const auto function = [](Tensor t) {
    const Tensor near = log_of_sum(multiply_add(square_root(t - 1), square_root(t + 1), t - 1));
    return select(less(t, large), near, logarithm(t) + std::numbers::ln2);
  };
  return elementary(x, function, [](Tensor t) { return 1 / square_root((t - 1) * (t + 1)); });
}

Tensor area_tangent(Tensor x) {
  return elementary(
      x, [](Tensor t) { return with_sign_of(t, 0.5 * log_of_sum(2 * absolute(t) / (1 - absolute(t)))); },
      [](Tensor t) { return 1 / one_minus_square(t); });
}

Tensor log_one_plus(Tensor x) {
  return elementary(x, log_of_sum, [](Tensor t) { return 1 / (1 + t); });
}

}  // namespace ipusim::compiler
