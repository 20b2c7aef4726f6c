#pragma once

/// @file
/// Shapes, strides and coordinates of row-major tensors.

#include <boost/container/small_vector.hpp>

#include <cstdint>
#include <cstring>
#include <numeric>
#include <string>

namespace ipusim {

/// A number for each axis, outermost first: extents, strides or coordinates.
using Shape = boost::container::small_vector<int64_t, 6>;

constexpr size_t max_rank = 16;
constexpr int64_t max_elements = int64_t{1} << 40;

inline int64_t element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

/// Throws InputError for a negative extent, or beyond `max_rank` or `max_elements`.
void check_shape(const Shape& shape);

/// Strides of the dense row-major layout, in elements.
inline Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

/// Advances `index` to the next coordinates in row-major order. After the last it returns false, and `index` is all
/// zeros again.
inline bool next_index(Shape& index, const Shape& shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

/// Returns the offset of the element at these coordinates, in the unit of the strides.
inline int64_t offset_of(const Shape& index, const Shape& strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
}

/// Returns text such as "1x3x224x224", or "scalar".
std::string to_string(const Shape& shape);

}  // namespace ipusim
