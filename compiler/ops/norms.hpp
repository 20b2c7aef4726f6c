#pragma once

/// @file
/// Norms, and the statistics that layers normalise by. The reduced axes stay, with extent 1.

#include "compiler/ops/math.hpp"

namespace ipusim::compiler {

// These four compute in the type of `x`, so a caller widens a narrow float first.

/// Returns the L1 norm over the axes, computed in the type of `x`.
Tensor sum_of_magnitudes(Tensor x, const Shape& axes);
/// Returns the L2 norm over the axes, computed in the type of `x`.
Tensor euclidean_norm(Tensor x, const Shape& axes);
/// Returns the p-th root of the sum of |x|^p, computed in the type of `x`. `sum` adds up the powers, over axes or over
/// the windows of a pool.
Tensor p_norm(Tensor x, double p, const std::function<Tensor(Tensor)>& sum);
/// Returns log(sum(exp(x))) over the axes, without overflow, computed in the type of `x`.
Tensor log_sum_exp(Tensor x, const Shape& axes);

/// The result of `standardize`. The value is (x - mean) / sqrt(variance + epsilon), in the type of x. The statistics
/// are float32.
struct Standardized {
  Tensor value, mean, inverse_deviation;
};
/// Normalises `x` to zero mean and unit variance over the axes, as a layer norm does before its scale and bias.
Standardized standardize(Tensor x, const Shape& axes, double epsilon);

/// The per-channel operands of `batch_normalized`: floats that broadcast against the tensor to be normalised. The
/// weight and the bias may be missing.
struct ChannelStatistics {
  Tensor mean, variance, weight, bias;
};
/// A batch norm in inference, as one multiply-add with a float32 result. Its scale and shift have the type of the
/// partial sums that a product of `x` would have.
Tensor batch_normalized(Tensor x, const ChannelStatistics& channels, double epsilon);

/// Returns x / sqrt(mean(x^2) + epsilon), computed in float32.
Tensor rms_normalized(Tensor x, const Shape& axes, double epsilon);

}  // namespace ipusim::compiler
