#include "compiler/ops/activations.hpp"

#include <cmath>
#include <numbers>

#include "compiler/ops/functions.hpp"

namespace ipusim::compiler {
namespace {

Tensor scaled(Tensor x, double factor) { return factor == 1 ? x : x * factor; }

}  // namespace

Tensor leaky_relu(Tensor x, double slope, Definition definition) {
  return float_formula(x, [&](Tensor t) {
    if (definition == Definition::onnx) return select(less(t, 0), t * slope, t);
    const Tensor positive = less(0, t);
    return select(positive, t, t * slope);
  });
}

Tensor elu(Tensor x, const EluFactors& factors, Definition definition) {
  const auto curve = [&](Tensor t) { return exp_minus_one(scaled(t, factors.input_scale)); };
  return float_formula(x, [&](Tensor t) {
    if (definition == Definition::onnx) {
      const Tensor y = select(less(t, 0), factors.alpha * curve(minimum(t, 0)), t);
      return factors.scale == 1 ? y : factors.scale * y;
    }
    const Tensor positive = less(0, t);
    return scaled(select(positive, t, curve(t) * factors.alpha), factors.scale);
  });
}

Tensor celu(Tensor x, double alpha, Definition definition) {
  if (definition == Definition::pytorch) return elu(x, {.alpha = alpha, .input_scale = 1 / alpha}, definition);
  return float_formula(x, [&](Tensor t) { return alpha * exp_minus_one(minimum(t, 0) / alpha) + maximum(t, 0); });
}

Tensor clamped_line(Tensor x, double slope, double offset) {
  return float_formula(x, [&](Tensor t) { return clamp(multiply_add(t, slope, offset), 0, 1); });
}

Tensor hard_sigmoid(Tensor x, Definition definition) {
  if (definition == Definition::onnx) return clamped_line(x, 1. / 6, 0.5);
  return float_formula(x, [](Tensor t) { return clamp(t + 3, 0, 6) / 6; });
}

Tensor hard_swish(Tensor x, Definition definition) {
  return float_formula(x, [&](Tensor t) { return t * hard_sigmoid(t, definition); });
}

Tensor swish(Tensor x, double alpha) {
  const auto gated = [&](Tensor t) { return logistic_gated(t, {alpha}); };
  return x.dtype() == DataType::float16 ? gated(x) : float_formula(x, gated);
}

Tensor mish(Tensor x) {
  return float_formula(x, [](Tensor t) { return t * hyperbolic_tangent(softplus(t)); });
}

Tensor approximate_gelu(Tensor x, Definition definition) {
  // The approximation is x (1 + tanh(scale (x + cubic x^3))) / 2.
  constexpr double cubic = 0.044715;
  const double scale = std::sqrt(2 / std::numbers::pi);
  // Half of 1 + tanh(z) is sigmoid(2 z), which does not cancel for a negative z.
  if (x.dtype() == DataType::float16) return logistic_gated(x, {2 * scale, 2 * scale * cubic});
  return float_formula(x, [&](Tensor t) {
    if (definition == Definition::onnx)
      return t * multiply_add(hyperbolic_tangent(t * multiply_add(t * t, cubic * scale, scale)), 0.5, 0.5);
    const Tensor half = t * 0.5;
    return half * (hyperbolic_tangent((t + t * t * t * cubic) * scale) + 1);
  });
}

}  // namespace ipusim::compiler
