#pragma once

/// @file
/// Activation functions. All but `relu` take only floats, compute in float32 and round their result once, except
/// that `swish` and `approximate_gelu` keep float16 throughout. functions.hpp has `sigmoid`, `softplus` and `gelu`.

#include "compiler/ops/math.hpp"

namespace ipusim::compiler {

/// ONNX and PyTorch write some functions with different formulas, which agree only up to rounding or the sign of a
/// zero. This says whose formula to follow, so that a model gets the results that its own framework would give.
enum class Definition : uint8_t { onnx, pytorch };

inline Tensor relu(Tensor x) { return maximum(x, 0); }
/// Returns x where it is positive, and otherwise slope * x. ONNX leaves a zero as it is, and PyTorch multiplies it by
/// the slope.
Tensor leaky_relu(Tensor x, double slope, Definition definition);

/// The coefficients of `elu`.
struct EluFactors {
  double alpha = 1;
  double scale = 1;
  double input_scale = 1;
};
/// Returns scale * x for a positive x, and otherwise scale * alpha * (exp(input_scale * x) - 1). In ONNX's form the
/// exponential never sees a positive x, which takes one more step and keeps the graph's own gradient finite.
Tensor elu(Tensor x, const EluFactors& factors, Definition definition);
/// Returns the continuously differentiable ELU, whose exponential takes x / alpha. ONNX divides by alpha, and PyTorch
/// multiplies by its reciprocal.
Tensor celu(Tensor x, double alpha, Definition definition);

/// Returns slope * x + offset, clamped to [0, 1].
Tensor clamped_line(Tensor x, double slope, double offset);
/// Returns x / 6 + 1 / 2, clamped to [0, 1]. ONNX multiplies by a rounded sixth, and PyTorch divides by 6.
Tensor hard_sigmoid(Tensor x, Definition definition);
/// Returns `x * hard_sigmoid(x)`.
Tensor hard_swish(Tensor x, Definition definition);

/// Returns x * sigmoid(alpha * x), which for an alpha of 1 is also called SiLU.
Tensor swish(Tensor x, double alpha = 1);
/// Returns `x * tanh(softplus(x))`.
Tensor mish(Tensor x);
/// Returns GELU's approximation by a tanh. ONNX's form uses fused multiply-adds, and PyTorch's rounds each step.
Tensor approximate_gelu(Tensor x, Definition definition);

}  // namespace ipusim::compiler
