#pragma once

/// @file
/// Arithmetic on shapes, strides and lists of axes, for writing operators.

#include "runtime/tensor/shape.hpp"

namespace ipusim::compiler {

/// The coordinates of a flat row-major index. The outermost one is not bounded by its extent.
inline Shape unravel(int64_t flat, const Shape& shape) {
  Shape index(shape.size(), 0);
  for (size_t axis = shape.size(); axis-- > 1 && flat != 0; flat /= shape[axis]) index[axis] = flat % shape[axis];
  if (!shape.empty()) index[0] = flat;
  return index;
}

/// Rewrites a strided layout in place with the fewest axes that give the same elements in the same order. It drops axes
/// of extent 1, and merges contiguous ones.
inline void coalesce(Shape& shape, Shape& strides) {
  size_t kept = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (kept > 0 && strides[kept - 1] == strides[axis] * shape[axis]) {
      shape[kept - 1] *= shape[axis];
    } else {
      shape[kept++] = shape[axis];
    }
    strides[kept - 1] = strides[axis];
  }
  shape.resize(kept);
  strides.resize(kept);
}

/// Returns the axes 0, 1, ..., rank - 1.
inline Shape all_axes(size_t rank) {
  Shape axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// Returns `values[axes[0]]`, `values[axes[1]]`, and so on.
inline Shape pick(const Shape& values, const Shape& axes) {
  Shape picked;
  for (const int64_t axis : axes) picked.push_back(values[axis]);
  return picked;
}

/// Returns the concatenation of the lists.
inline Shape joined(std::initializer_list<Shape> parts) {
  Shape all;
  for (const Shape& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

/// Returns the entries from `first` up to but excluding `end`, or by default all from `first` on.
inline Shape part_of(const Shape& shape, size_t first, size_t end = max_rank + 1) {
  return {shape.begin() + static_cast<ptrdiff_t>(first),
          shape.begin() + static_cast<ptrdiff_t>(std::min(end, shape.size()))};
}

}  // namespace ipusim::compiler
