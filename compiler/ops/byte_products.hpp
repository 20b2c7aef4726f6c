#pragma once

// Exact int32 products of 8-bit integers, on the matrix unit.

#include "compiler/ops/products.hpp"

namespace ipusim::compiler {

/// The whole numbers `codes - zero_points`. Both are int8 or uint8. The zero points broadcast to the codes' shape, and
/// may be missing.
struct Bytes {
  Tensor codes;
  Tensor zero_points;
};

Tensor byte_matmul(const Bytes& a, const Bytes& b);
Tensor byte_convolution(const Bytes& x, const Bytes& weights, const WindowGeometry& geometry, int64_t groups);

/// The same for floats that hold whole numbers from -255 to 255.
Tensor byte_matmul(Tensor a, Tensor b);
Tensor byte_convolution(Tensor x, Tensor weights, const WindowGeometry& geometry, int64_t groups);

}  // namespace ipusim::compiler
