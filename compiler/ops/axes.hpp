#pragma once

/// @file
/// Views along one axis, in terms of those of views.hpp.

#include "compiler/ops/views.hpp"

namespace ipusim::compiler {

/// Returns the size of an axis. A negative axis counts from the end.
inline int64_t extent_of(Tensor x, int64_t axis) { return x.shape()[checked_axis(axis, x.rank())]; }

/// Reverses the order of the elements along an axis.
inline Tensor flipped(Tensor x, int64_t axis) { return slice(x, axis, -1, -max_elements, -1); }

/// Returns the slice at `position`, which must not be negative, without that axis.
inline Tensor item_of(Tensor x, int64_t axis, int64_t position) {
  return squeeze(slice(x, axis, position, position + 1), {axis});
}

/// Joins tensors of one type along a new axis.
inline Tensor stacked(const Tensors& parts, int64_t axis) {
  Tensors rows;
  for (const Tensor& part : parts) rows.push_back(unsqueeze(part, {axis}));
  return concat(rows, axis);
}

/// Repeats each element `count` times along an axis, as NumPy's `repeat` does.
inline Tensor stretched(Tensor x, int64_t axis, int64_t count) {
  const auto index = static_cast<int64_t>(checked_axis(axis, x.rank()));
  Shape shape = x.shape();
  const Tensor copies = broadcast_to(unsqueeze(x, {index + 1}),
                                     joined({part_of(shape, 0, index + 1), {count}, part_of(shape, index + 1)}));
  shape[index] *= count;
  return reshape(copies, shape);
}

/// Reshapes a vector so that it broadcasts along `axis` of a tensor that has `rank` axes. A single element becomes a
/// scalar.
inline Tensor lined_up(Tensor list, int64_t axis, size_t rank) {
  if (list.elements() == 1) return reshape(list, {});
  return reshape(list, joined({{list.elements()}, Shape(rank - 1 - checked_axis(axis, rank), 1)}));
}

/// Adds zeros on both sides of an axis. A negative amount cuts.
inline Tensor zero_padded(Tensor x, int64_t axis, int64_t before, int64_t after) {
  return pad(x, axis, before, after, x.graph().filled({x.dtype(), {}}, 0));
}

}  // namespace ipusim::compiler
