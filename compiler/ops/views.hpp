#pragma once

// Operations that rearrange elements. They cost nothing until something reads them. Negative axes count from the end.

#include "compiler/graph/graph.hpp"
#include "compiler/graph/strides.hpp"

namespace ipusim::compiler {

/// Throws InputError unless `axis` is within [-rank, rank).
size_t checked_axis(int64_t axis, size_t rank);
/// In the order given. Throws InputError if one is repeated.
Shape checked_axes(const Shape& axes, size_t rank);

/// The shape that NumPy's broadcasting gives.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// The Strided primitive. A view of a view is made into one view where that is possible.
Tensor strided(Tensor x, const Shape& shape, int64_t offset, const Shape& strides);

Tensor reshape(Tensor x, const Shape& shape);
Tensor flatten(Tensor x);
/// Result axis i is the input's `permutation[i]`.
Tensor transpose(Tensor x, const Shape& permutation);
Tensor move_axis(Tensor x, int64_t from, int64_t to);
Tensor broadcast_to(Tensor x, const Shape& shape);
/// Inserts axes of extent 1 at these positions of the result.
Tensor unsqueeze(Tensor x, const Shape& axes);
Tensor squeeze(Tensor x, const Shape& axes);

/// By Python's rules: bounds may be negative or out of range, and the step negative.
Tensor slice(Tensor x, int64_t axis, int64_t start, int64_t stop, int64_t step = 1);
/// `x` with `value` in the place of that slice.
Tensor replace_slice(Tensor x, Tensor value, int64_t axis, int64_t start, int64_t step = 1);
Tensor concat(const Tensors& parts, int64_t axis);

/// Adds copies of the scalar `fill` on both sides of an axis. A negative amount cuts.
Tensor pad(Tensor x, int64_t axis, int64_t before, int64_t after, Tensor fill);

/// Puts `step` - 1 copies of the scalar `fill` after each element along an axis.
Tensor spread_out(Tensor x, int64_t axis, int64_t step, Tensor fill);
/// Sliding windows over the last axes: [..., space...] becomes [..., positions..., kernel...].
Tensor windows(Tensor x, const Shape& kernel, const Shape& strides, const Shape& dilations);

/// How many windows fit along each axis of `space`.
Shape window_positions(const Shape& space, const Shape& kernel, const Shape& strides, const Shape& dilations);

}  // namespace ipusim::compiler
