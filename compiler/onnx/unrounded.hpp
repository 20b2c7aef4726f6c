#pragma once

// A model often gives a product's scale and bias as nodes of their own. They must still come before the rounding to
// a narrow float, since the product alone may be beyond its range.

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// If `x` is a matmul or convolution of narrow floats, perhaps already scaled or biased, this is its float32 value
/// before rounding. Otherwise it is an empty handle.
Tensor unrounded_product(Tensor x);

/// `x` as float32, without the rounding if it is such a product.
Tensor widened_product(Tensor x);

}  // namespace ipusim::compiler
