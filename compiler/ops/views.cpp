#include "compiler/ops/views.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

/// `outer`, of this shape, applied to the view `inner`: possible when no step carries from one of its axes to another.
std::optional<Strided> compose(const Shape& shape, const Strided& outer, Shape inner_shape, Strided inner) {
  coalesce(inner_shape, inner.strides);
  Shape lowest = unravel(outer.offset, inner_shape);
  Shape highest = lowest;
  Strided result{inner.offset + offset_of(lowest, inner.strides)};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t sign = outer.strides[axis] < 0 ? -1 : 1;
    const Shape step = unravel(sign * outer.strides[axis], inner_shape);
    for (size_t i = 0; i < step.size(); ++i) (sign < 0 ? lowest : highest)[i] += sign * step[i] * (shape[axis] - 1);
    result.strides.push_back(sign * offset_of(step, inner.strides));
  }
  for (size_t i = 0; i < inner_shape.size(); ++i) {
    if (lowest[i] < 0 || highest[i] >= inner_shape[i]) return std::nullopt;
  }
  return result;
}

/// Axes of extent 1 get stride 0, so that equal views are written alike.
Shape plain_strides(Shape strides, const Shape& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) strides[axis] *= shape[axis] == 1 ? 0 : 1;
  return strides;
}

}  // namespace

size_t checked_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) throw InputError("axis {} is out of range for {} axes", axis, rank);
  return axis < 0 ? axis + count : axis;
}

Shape checked_axes(const Shape& axes, size_t rank) {
  Shape result;
  for (const int64_t axis : axes) {
    const auto checked = static_cast<int64_t>(checked_axis(axis, rank));
    if (std::ranges::count(result, checked) > 0) throw InputError("axis {} is given twice", axis);
    result.push_back(checked);
  }
  return result;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(b, a);
  Shape result = a;
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& extent = result[a.size() - b.size() + i];
    if (extent != b[i] && extent != 1 && b[i] != 1) {
      throw InputError("the shapes {} and {} do not broadcast together", to_string(a), to_string(b));
    }
    if (extent == 1) extent = b[i];
  }
  return result;
}

Tensor strided(Tensor x, const Shape& shape, int64_t offset, const Shape& strides) {
  check_shape(shape);
  Strided view{offset, plain_strides(strides, shape)};
  if (const auto* inner = x.node().as<Strided>(); inner != nullptr && element_count(shape) > 0) {
    if (const auto composed = compose(shape, view, x.shape(), *inner)) {
      return strided(Tensor(x.graph(), x.node().inputs[0]), shape, composed->offset, composed->strides);
    }
  }
  if (shape == x.shape() && view.strides == plain_strides(row_major_strides(shape), shape)) return x;
  return x.graph().add(std::move(view), {x}, {x.dtype(), shape});
}

Tensor reshape(Tensor x, const Shape& shape) {
  check_shape(shape);
  if (element_count(shape) != x.elements()) {
    throw InputError("cannot reshape {} to {}: the numbers of elements differ", to_string(x.shape()), to_string(shape));
  }
  return strided(x, shape, 0, row_major_strides(shape));
}

Tensor flatten(Tensor x) { return reshape(x, {x.elements()}); }

Tensor transpose(Tensor x, const Shape& permutation) {
  if (permutation.size() != x.rank()) {
    throw InputError("({}) is not a permutation of {} axes", fmt::join(permutation, ", "), x.rank());
  }
  const Shape axes = checked_axes(permutation, x.rank());
  return strided(x, pick(x.shape(), axes), 0, pick(row_major_strides(x.shape()), axes));
}

Tensor move_axis(Tensor x, int64_t from, int64_t to) {
  const auto moved = static_cast<int64_t>(checked_axis(from, x.rank()));
  Shape permutation = all_axes(x.rank());
  permutation.erase(permutation.begin() + moved);
  permutation.insert(permutation.begin() + static_cast<ptrdiff_t>(checked_axis(to, x.rank())), moved);
  return transpose(x, permutation);
}

Tensor broadcast_to(Tensor x, const Shape& shape) {
  if (broadcast_shapes(x.shape(), shape) != shape) {
    throw InputError("cannot broadcast {} to {}", to_string(x.shape()), to_string(shape));
  }
  return strided(x, shape, 0,
                 joined({Shape(shape.size() - x.rank(), 0), plain_strides(row_major_strides(x.shape()), x.shape())}));
}

Tensor unsqueeze(Tensor x, const Shape& axes) {
  Shape sorted = checked_axes(axes, x.rank() + axes.size());
  std::sort(sorted.begin(), sorted.end());
  Shape shape = x.shape();
  for (const int64_t axis : sorted) shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Tensor squeeze(Tensor x, const Shape& axes) {
  Shape sorted = checked_axes(axes, x.rank());
  std::sort(sorted.rbegin(), sorted.rend());
  Shape shape = x.shape();
  for (const int64_t axis : sorted) {
    if (shape[axis] != 1) throw InputError("cannot squeeze axis {} of {}", axis, to_string(x.shape()));
    shape.erase(shape.begin() + axis);
  }
  return reshape(x, shape);
}

Tensor slice(Tensor x, int64_t axis, int64_t start, int64_t stop, int64_t step) {
  if (step == 0) throw InputError("a slice's step is 0");
  const size_t index = checked_axis(axis, x.rank());
  const int64_t extent = x.shape()[index];
  const auto bound = [&](int64_t value) {
    return std::clamp<int64_t>(value < 0 ? value + extent : value, step < 0 ? -1 : 0, step < 0 ? extent - 1 : extent);
  };
  step = std::clamp(step, -extent - 1, extent + 1);
  Shape shape = x.shape();
  shape[index] = ceil_div(std::max<int64_t>(step < 0 ? bound(start) - bound(stop) : bound(stop) - bound(start), 0),
                          std::abs(step));
  Shape strides = row_major_strides(x.shape());
  const int64_t offset = bound(start) * strides[index];
  strides[index] *= step;
  return strided(x, shape, offset, strides);
}

Tensor replace_slice(Tensor x, Tensor value, int64_t axis, int64_t start, int64_t step) {
  const auto index = static_cast<int64_t>(checked_axis(axis, x.rank()));
  const int64_t extent = x.shape()[index];
  const int64_t count = value.shape()[checked_axis(index, value.rank())];
  if (value.elements() == 0) return x;
  start = std::clamp<int64_t>(start < 0 ? start + extent : start, 0, extent - 1);
  if (count == 1) step = 1;
  if (step < 0)
    return replace_slice(x, slice(value, index, -1, -max_elements, -1), index, start + (count - 1) * step, -step);

  // Each element but the last is followed by those that the slice steps over.
  const int64_t last = start + (count - 1) * step;
  Shape shape = x.shape();
  shape[index] = last - start;
  const Tensor region = reshape(slice(x, index, start, last),
                                joined({part_of(shape, 0, index), {count - 1, step}, part_of(shape, index + 1)}));
  const Tensor woven =
      concat({unsqueeze(slice(value, index, 0, count - 1), {index + 1}), slice(region, index + 1, 1, step)}, index + 1);
  const Tensor middle =
      step == 1 ? value : concat({reshape(woven, shape), slice(value, index, count - 1, count)}, index);
  return concat({slice(x, index, 0, start), middle, slice(x, index, last + 1, extent)}, index);
}

Tensor concat(const Tensors& parts, int64_t axis) {
  if (parts.empty()) throw InputError("there is nothing to concatenate");
  const size_t index = checked_axis(axis, parts[0].rank());
  TensorType type = parts[0].type();
  type.shape[index] = 0;
  Tensors present;
  for (const Tensor& part : parts) {
    TensorType other = part.type();
    if (other.shape.size() == type.shape.size()) other.shape[index] = type.shape[index];
    if (other != type) {
      throw InputError("cannot concatenate {} and {} along axis {}", to_string(parts[0].type()), to_string(part.type()),
                       axis);
    }
    type.shape[index] += part.shape()[index];
    if (part.shape()[index] > 0) present.push_back(part);
  }
  return present.size() == 1 ? present[0] : parts[0].graph().add(Concat{index}, present, type);
}

Tensor pad(Tensor x, int64_t axis, int64_t before, int64_t after, Tensor fill) {
  const size_t index = checked_axis(axis, x.rank());
  const int64_t extent = x.shape()[index];
  if (std::min(before, after) < -max_elements || std::max(before, after) > max_elements ||
      extent + before + after < 0) {
    throw InputError("cannot pad an extent of {} by {} and {}", extent, before, after);
  }
  if (before == 0 && after == 0) return x;
  const auto border = [&](int64_t width) {
    Shape shape = x.shape();
    shape[index] = std::max<int64_t>(width, 0);
    return broadcast_to(fill, shape);
  };
  const int64_t first = std::max<int64_t>(-before, 0);
  return slice(concat({border(before), x, border(after)}, axis), axis, first, first + extent + before + after);
}

Tensor spread_out(Tensor x, int64_t axis, int64_t step, Tensor fill) {
  const auto index = static_cast<int64_t>(checked_axis(axis, x.rank()));
  Shape shape = x.shape();
  const Tensor spaced = pad(unsqueeze(x, {index + 1}), index + 1, 0, step - 1, fill);
  shape[index] *= step;
  return reshape(spaced, shape);
}

Shape window_positions(const Shape& space, const Shape& kernel, const Shape& strides, const Shape& dilations) {
  if (kernel.size() != space.size() || strides.size() != space.size() || dilations.size() != space.size()) {
    throw InputError("the kernel, strides and dilations must each have {} axes", space.size());
  }
  constexpr int64_t most = 1 << 30;
  Shape positions;
  for (size_t i = 0; i < space.size(); ++i) {
    if (std::min({kernel[i], strides[i], dilations[i]}) < 1 || std::max({kernel[i], strides[i], dilations[i]}) > most) {
      throw InputError("kernel sizes, strides and dilations must be from 1 to {}", most);
    }
    const int64_t span = (kernel[i] - 1) * dilations[i] + 1;
    if (span > space[i])
      throw InputError("a kernel of {} does not fit in the padded input of {}", to_string(kernel), to_string(space));
    positions.push_back((space[i] - span) / strides[i] + 1);
  }
  return positions;
}

Tensor windows(Tensor x, const Shape& kernel, const Shape& strides, const Shape& dilations) {
  if (kernel.size() > x.rank())
    throw InputError("a kernel of {} has more axes than {}", to_string(kernel), to_string(x.shape()));
  const size_t leading = x.rank() - kernel.size();
  const Shape positions = window_positions(part_of(x.shape(), leading), kernel, strides, dilations);
  Shape steps = row_major_strides(x.shape());
  for (size_t i = 0; i < kernel.size(); ++i) {
    const int64_t stride = steps[leading + i];
    // A step that is never taken may be long enough to overflow.
    steps.push_back(kernel[i] == 1 ? 0 : stride * dilations[i]);
    steps[leading + i] = positions[i] == 1 ? 0 : stride * strides[i];
  }
  return strided(x, joined({part_of(x.shape(), 0, leading), positions, kernel}), 0, steps);
}

}  // namespace ipusim::compiler
