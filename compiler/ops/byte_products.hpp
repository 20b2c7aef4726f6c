#pragma once

/// @file
/// Exact int32 products of 8-bit integers, on the matrix unit.

#include "compiler/ops/products.hpp"

namespace ipusim::compiler {

/// The whole numbers `codes - zero_points`. Both are int8 or uint8. The zero points broadcast to the codes' shape, and
/// may be missing.
struct Bytes {
  Tensor codes;
  Tensor zero_points;
};

/// Returns the matrix product of two quantised operands, as exact int32 sums.
Tensor byte_matmul(const Bytes& a, const Bytes& b);
/// Returns the `convolution` of two quantised operands, as exact int32 sums.
Tensor byte_convolution(const Bytes& x, const Bytes& weights, const WindowGeometry& geometry, int64_t groups);

/// Returns the exact matrix product of floats that hold whole numbers from -255 to 255.
Tensor byte_matmul(Tensor a, Tensor b);
/// Returns the exact `convolution` of floats that hold whole numbers from -255 to 255.
Tensor byte_convolution(Tensor x, Tensor weights, const WindowGeometry& geometry, int64_t groups);

}  // namespace ipusim::compiler
