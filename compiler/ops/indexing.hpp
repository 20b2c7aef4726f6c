#pragma once

/// @file
/// Picking elements by int32 indices. Negative ones count from the end, and any out of range is an error.

#include "compiler/ops/views.hpp"

namespace ipusim::compiler {

/// Returns the slices of `x` along `axis` that the indices name, as NumPy's `take` does.
Tensor gather(Tensor x, Tensor indices, int64_t axis = 0);
/// As the other `gather`, with options for negative indices, layout and memory.
Tensor gather(Tensor x, Tensor indices, int64_t axis, const Gather& options);

/// Picks one element along `axis` for each index, as NumPy's `take_along_axis` does, but without broadcasting.
Tensor gather_elements(Tensor x, Tensor indices, int64_t axis);

/// Picks by coordinates, as ONNX's GatherND does. The last axis of `indices` holds coordinates in the axes of `x` that
/// follow the first `batch_axes`.
Tensor gather_points(Tensor x, Tensor indices, size_t batch_axes);

/// The inverse of `gather`: returns `x` with each update combined into the element that its index names. `op` is add,
/// mul, min or max; or cast, which replaces the element, so that the last of repeated indices counts.
Tensor scatter(Tensor x, Tensor indices, Tensor updates, int64_t axis = 0, ScalarOp op = ScalarOp::cast);
/// The inverse of `gather_elements`. `op` is as for `scatter`.
Tensor scatter_elements(Tensor x, Tensor indices, Tensor updates, int64_t axis, ScalarOp op = ScalarOp::cast);
/// The inverse of `gather_points`. `op` is as for `scatter`.
Tensor scatter_points(Tensor x, Tensor indices, Tensor updates, ScalarOp op = ScalarOp::cast);

/// Adds the Gather primitive. The indices are a vector or have the rank of `x`, and may be broadcast along the other
/// axes.
Tensor take_along(Tensor x, Tensor indices, const Gather& op);
/// Adds the Scatter primitive, with indices as for `take_along`. Sums and products of narrow floats are kept in
/// float32, and rounded once.
Tensor put_along(Tensor x, Tensor indices, Tensor updates, const Scatter& op);

/// Returns `sizes[i]` elements from `starts[i]` along each `axes[i]`, where the starts are computed at run time.
/// Starting before the axis, or going past its end, is an error.
Tensor dynamic_slice(Tensor x, Tensor starts, const Shape& axes, const Shape& sizes);
/// Returns `x` with `update` in place of the part that `dynamic_slice` would give.
Tensor dynamic_update(Tensor x, Tensor starts, Tensor update, const Shape& axes);

}  // namespace ipusim::compiler
