#pragma once

/// @file
/// Operations that rearrange elements. They cost nothing until something reads them. Negative axes count from the end.

#include "compiler/graph/graph.hpp"
#include "compiler/graph/strides.hpp"

namespace ipusim::compiler {

/// Returns the axis counted from 0. Throws InputError unless `axis` is within [-rank, rank).
size_t checked_axis(int64_t axis, size_t rank);
/// Applies `checked_axis` to each axis, in the order given. Throws InputError if one is repeated.
Shape checked_axes(const Shape& axes, size_t rank);

/// Returns the shape that NumPy's broadcasting gives. Throws InputError if the shapes are incompatible.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// Returns a view with an explicit offset and strides, in elements; see Strided. A view of a view is made into one view
/// where that is possible.
Tensor strided(Tensor x, const Shape& shape, int64_t offset, const Shape& strides);

/// Returns the same elements in row-major order with another shape, in which no extent may be -1. Throws InputError if
/// the numbers of elements differ.
Tensor reshape(Tensor x, const Shape& shape);
/// Returns all the elements as a vector, in row-major order.
Tensor flatten(Tensor x);
/// Permutes the axes. Axis i of the result is axis `permutation[i]` of `x`.
Tensor transpose(Tensor x, const Shape& permutation);
/// Moves one axis to the position `to`, and keeps the order of the others.
Tensor move_axis(Tensor x, int64_t from, int64_t to);
Tensor broadcast_to(Tensor x, const Shape& shape);
/// Inserts axes of extent 1 at these positions of the result.
Tensor unsqueeze(Tensor x, const Shape& axes);
/// Removes these axes. Throws InputError unless each has extent 1.
Tensor squeeze(Tensor x, const Shape& axes);

/// Slices one axis by Python's rules: the bounds may be negative or out of range, and the step may be negative.
Tensor slice(Tensor x, int64_t axis, int64_t start, int64_t stop, int64_t step = 1);
/// Returns `x` with `value` in place of the slice that begins at `start`, and has as many elements as `value`.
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
