// The transpose of a strided view: each element of the base gets the sum of those that look at it.

#include <algorithm>

#include "compiler/gradient/rules.hpp"
#include "compiler/graph/strides.hpp"
#include "compiler/ops/math.hpp"

namespace ipusim::compiler {
namespace {

Tensor pad_last(Tensor x, int64_t before, int64_t length) {
  return pad(x, -1, before, length - before - x.shape().back(), x.graph().filled({x.dtype(), {}}, 0));
}

/// Replaces the last `count` axes.
Tensor reshape_last(Tensor x, size_t count, const Shape& axes) {
  return reshape(x, joined({part_of(x.shape(), 0, x.rank() - count), axes}));
}

/// Lays the rows of [..., n, length] along one axis, `stride` apart, and adds where they overlap.
Tensor overlap_add(Tensor rows, int64_t stride) {
  const int64_t count = rows.shape()[rows.rank() - 2];
  const int64_t pieces = ceil_div(rows.shape().back(), stride);
  // Piece j of row i belongs at i + j. Reading a padded matrix with rows one shorter shifts each row by its number.
  Tensor grid = reshape_last(pad_last(rows, 0, pieces * stride), 1, {pieces, stride});
  if (pieces < count) grid = move_axis(grid, -2, -3);
  const int64_t summed = std::min(count, pieces);
  const int64_t width = (count + pieces) * stride;
  const Tensor padded = pad_last(reshape_last(grid, 2, {std::max(count, pieces) * stride}), 0, width);
  const Tensor skewed = pad_last(reshape_last(padded, 2, {summed * width}), 0, summed * (width - stride));
  return squeeze(reduce(reshape_last(skewed, 1, {summed, width - stride}), ScalarOp::add, {-2}), {-2});
}

}  // namespace

Tensor view_gradient(const Strided& view, const Shape& base, Tensor gradient) {
  // First to a view whose strides are positive, and fall from axis to axis.
  Shape strides = view.strides;
  int64_t offset = view.offset;
  Shape repeated;
  Shape moving;
  for (const int64_t axis : all_axes(gradient.rank())) {
    (strides[axis] == 0 || gradient.shape()[axis] == 1 ? repeated : moving).push_back(axis);
    if (strides[axis] >= 0) continue;
    offset += (gradient.shape()[axis] - 1) * strides[axis];
    strides[axis] = -strides[axis];
    gradient = slice(gradient, axis, -1, -max_elements, -1);
  }
  std::stable_sort(moving.begin(), moving.end(), [&](int64_t a, int64_t b) { return strides[a] > strides[b]; });
  Shape shape = pick(gradient.shape(), moving);
  strides = pick(strides, moving);
  gradient = transpose(reduce(gradient, ScalarOp::add, repeated), joined({moving, repeated}));
  coalesce(shape, strides);

  // Then, from the inside, each axis joins a flat stretch of the base. Its first `span` elements may be other than 0.
  gradient = reshape(gradient, joined({shape, {1}}));
  int64_t span = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    const int64_t stride = strides[axis];
    if (span > stride) {
      gradient = overlap_add(pad_last(gradient, 0, span), stride);
    } else {
      // Taking up the offset here keeps rows aligned with those of the base.
      const int64_t before = offset % stride + span <= stride ? offset % stride : 0;
      offset -= before;
      span += before;
      gradient = reshape_last(pad_last(gradient, before, stride), 2, {shape[axis] * stride});
    }
    span += (shape[axis] - 1) * stride;
  }
  return reshape(pad_last(gradient, offset, element_count(base)), base);
}

}  // namespace ipusim::compiler
