#pragma once

// Picking elements by int32 indices. Negative ones count from the end, and any out of range is an error.

#include "compiler/ops/views.hpp"

namespace ipusim::compiler {

/// NumPy's `take`.
Tensor gather(Tensor x, Tensor indices, int64_t axis = 0);
Tensor gather(Tensor x, Tensor indices, int64_t axis, const Gather& options);

/// NumPy's `take_along_axis`, without broadcasting.
Tensor gather_elements(Tensor x, Tensor indices, int64_t axis);

/// The last axis of `indices` holds coordinates in the axes of `x` that follow the first `batch_axes`.
Tensor gather_points(Tensor x, Tensor indices, size_t batch_axes);

/// The inverses of those three: `x`, with each update folded into the element that its index names. `op` is add, mul,
/// min or max; or cast, which replaces the element, so that the last of repeated indices counts.
Tensor scatter(Tensor x, Tensor indices, Tensor updates, int64_t axis = 0, ScalarOp op = ScalarOp::cast);
Tensor scatter_elements(Tensor x, Tensor indices, Tensor updates, int64_t axis, ScalarOp op = ScalarOp::cast);
Tensor scatter_points(Tensor x, Tensor indices, Tensor updates, ScalarOp op = ScalarOp::cast);

/// The Gather and Scatter primitives, whose indices are a vector or have the rank of `x`, and may be broadcast along
/// the other axes. Sums and products of narrow floats are kept in float32, and rounded once.
Tensor take_along(Tensor x, Tensor indices, const Gather& op);
Tensor put_along(Tensor x, Tensor indices, Tensor updates, const Scatter& op);

/// `sizes[i]` elements from `starts[i]` along `axes[i]`. Starting before the axis, or going past it, is an error.
Tensor dynamic_slice(Tensor x, Tensor starts, const Shape& axes, const Shape& sizes);
/// `x` with that part replaced by `update`.
Tensor dynamic_update(Tensor x, Tensor starts, Tensor update, const Shape& axes);

}  // namespace ipusim::compiler
