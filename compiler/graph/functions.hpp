#pragma once

// Functions that the vector unit lacks, as formulas over what it has. Fusion makes each one vertex.

#include "compiler/graph/math.hpp"

namespace ipusim::compiler {

Tensor error_function(Tensor x);
Tensor sigmoid(Tensor x);
Tensor softplus(Tensor x);
Tensor gelu(Tensor x);
Tensor sign(Tensor x);
/// Accurate to a few units in the last place up to about 10^5, and to 10^-3 up to 2^36. Beyond that they give NaN.
Tensor sine(Tensor x);
Tensor cosine(Tensor x);

/// The result has the base's type; the exponent may have any.
Tensor power(Tensor base, Tensor exponent);
/// With the dividend's sign, as C's `%` and `fmod`.
Tensor truncated_remainder(Tensor a, Tensor b);

Tensor softmax(Tensor x, const Shape& axes);
Tensor log_softmax(Tensor x, const Shape& axes);
/// (x - mean) / sqrt(variance + epsilon) over the axes.
struct Standardized {
  Tensor value, mean, inverse_deviation;
};
Standardized standardize(Tensor x, const Shape& axes, double epsilon);

/// The int32 position of the greatest (op max) or least (op min) element along an axis, which stays with extent 1.
Tensor arg_extreme(Tensor x, ScalarOp op, int64_t axis, bool last);
Tensor cumulative_sum(Tensor x, int64_t axis);

}  // namespace ipusim::compiler
