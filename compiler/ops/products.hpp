#pragma once

// Matrix products and convolutions. Float sums are kept in float32 and rounded once, unless the
// directive `half_partials` asks for float16 sums of float16 operands.

#include "compiler/ops/views.hpp"

namespace ipusim::compiler {

/// NumPy's `matmul`.
Tensor matmul(Tensor a, Tensor b);
/// The same with partial sums of this type. For float16 operands, float16 is quicker, and rounds once for each tile's
/// share of a sum.
Tensor matmul(Tensor a, Tensor b, DataType partials);

/// The type of the partial sums that a product of `x` gets under the graph's present directives.
DataType partials_for(Tensor x);

/// Whether a product of such operands can keep its partial sums in the type `partials`.
bool can_sum_in(DataType operands, DataType partials);

/// The product of floats as float32, so that a scale or a bias can be applied before it is rounded to a narrow float.
Tensor matmul_sums(Tensor a, Tensor b, DataType partials = DataType::float32);

/// The Contraction primitive.
Tensor contract(Tensor x, Tensor weights, Shape strides, const Shape& dilations, DataType sums = DataType::float32);

/// Each has a number for each spatial axis.
struct WindowGeometry {
  Shape strides;
  Shape dilations;
  Shape before;
  Shape after;
};

/// Pads the last axes of `x` as the geometry says.
Tensor pad_space(Tensor x, const WindowGeometry& geometry, double fill);

/// [batch, channels, space...] with [features, channels / groups, kernel...] gives [batch, features, positions...].
Tensor convolution(Tensor x, Tensor weights, const WindowGeometry& geometry, int64_t groups);

/// The transpose of that: weights are [channels, features / groups, kernel...], and the padding is cut from the result.
Tensor transposed_convolution(Tensor x, Tensor weights, const WindowGeometry& geometry, int64_t groups);

/// The results of those two as float32, before they are rounded to the operands' type.
Tensor convolution_sums(Tensor x, Tensor weights, const WindowGeometry& geometry, int64_t groups);
Tensor transposed_convolution_sums(Tensor x, Tensor weights, const WindowGeometry& geometry, int64_t groups);

}  // namespace ipusim::compiler
