#pragma once

// Norms, and the statistics that layers normalise by. The reduced axes stay, with extent 1.

#include "compiler/ops/math.hpp"

namespace ipusim::compiler {

// These four compute in the type of `x`, so a caller widens a narrow float first.

Tensor sum_of_magnitudes(Tensor x, const Shape& axes);
Tensor euclidean_norm(Tensor x, const Shape& axes);
/// The p-th root of the sum of |x|^p. `sum` adds up the powers, over axes or over the windows of a pool.
Tensor p_norm(Tensor x, double p, const std::function<Tensor(Tensor)>& sum);
/// log(sum(exp(x))), without overflow.
Tensor log_sum_exp(Tensor x, const Shape& axes);

/// The value is (x - mean) / sqrt(variance + epsilon), in the type of x. The statistics are float32.
struct Standardized {
  Tensor value, mean, inverse_deviation;
};
Standardized standardize(Tensor x, const Shape& axes, double epsilon);

/// x / sqrt(mean(x^2) + epsilon), computed in float32.
Tensor rms_normalized(Tensor x, const Shape& axes, double epsilon);

}  // namespace ipusim::compiler
