#pragma once

// Picking elements by int32 indices. Negative ones count from the end, and any out of range is an error.

#include "compiler/graph/views.hpp"

namespace ipusim::compiler {

/// NumPy's `take`.
Tensor gather(Tensor x, Tensor indices, int64_t axis = 0);

/// NumPy's `take_along_axis`, without broadcasting.
Tensor gather_elements(Tensor x, Tensor indices, int64_t axis);

/// The last axis of `indices` holds coordinates in the axes of `x` that follow the first `batch_axes`.
Tensor gather_points(Tensor x, Tensor indices, size_t batch_axes);

}  // namespace ipusim::compiler
