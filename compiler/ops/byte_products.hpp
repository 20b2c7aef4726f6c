#pragma once

// Exact int32 products of 8-bit data, on the matrix unit. Operands are float32 whole numbers from -255 to 255.

#include "compiler/ops/products.hpp"

namespace ipusim::compiler {

Tensor byte_matmul(Tensor a, Tensor b);
Tensor byte_convolution(Tensor x, Tensor weights, const WindowGeometry& geometry, int64_t groups);

}  // namespace ipusim::compiler
