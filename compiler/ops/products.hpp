#pragma once

/// @file
/// Matrix products and convolutions. Float sums are kept in float32 and rounded once, unless the
/// directive `half_partials` asks for float16 sums of float16 operands.

#include "compiler/ops/views.hpp"

namespace ipusim::compiler {

/// Returns the matrix product, with the batching and broadcasting of NumPy's `matmul`.
Tensor matmul(Tensor a, Tensor b);
/// Returns the matrix product with partial sums of the type `partials`. For float16 operands, float16 is quicker, and
/// rounds once for each tile's share of a sum.
Tensor matmul(Tensor a, Tensor b, DataType partials);

/// The type of the partial sums that a product of `x` gets under the graph's present directives.
DataType partials_for(Tensor x);

/// Whether a product of such operands can keep its partial sums in the type `partials`.
bool can_sum_in(DataType operands, DataType partials);

/// The product of floats as float32, so that a scale or a bias can be applied before it is rounded to a narrow float.
Tensor matmul_sums(Tensor a, Tensor b, DataType partials = DataType::float32);

/// Adds the Contraction primitive, whose comment gives the operands' layouts.
Tensor contract(Tensor x, Tensor weights, Shape strides, const Shape& dilations, DataType sums = DataType::float32);

/// How a convolution's or a pool's window moves. Each member has a number for each spatial axis.
struct WindowGeometry {
  Shape strides;
  Shape dilations;
  /// The padding before the first element.
  Shape before;
  /// The padding after the last element.
  Shape after;
};

/// Pads the last axes of `x` as the geometry says.
Tensor pad_space(Tensor x, const WindowGeometry& geometry, double fill);

/// Convolves [batch, channels, space...] with weights [features, channels / groups, kernel...], which gives [batch,
/// features, positions...].
Tensor convolution(Tensor x, Tensor weights, const WindowGeometry& geometry, int64_t groups);

/// Returns the transpose of `convolution`. The weights are [channels, features / groups, kernel...], and the padding is
/// cut from the result.
Tensor transposed_convolution(Tensor x, Tensor weights, const WindowGeometry& geometry, int64_t groups);

/// Returns the result of `convolution` as float32, before it is rounded to the operands' type.
Tensor convolution_sums(Tensor x, Tensor weights, const WindowGeometry& geometry, int64_t groups);
/// Returns the result of `transposed_convolution` as float32, before it is rounded to the operands' type.
Tensor transposed_convolution_sums(Tensor x, Tensor weights, const WindowGeometry& geometry, int64_t groups);

}  // namespace ipusim::compiler
