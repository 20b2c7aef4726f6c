#include "compiler/graph/products.hpp"

#include "compiler/graph/math.hpp"
#include "spec/error.hpp"

namespace ipusim::compiler {
namespace {

void require_same_type(Tensor a, Tensor b) {
  if (a.dtype() != b.dtype()) throw InputError("the operands are {} and {}", name_of(a.dtype()), name_of(b.dtype()));
}

/// The matrix unit has no integer mode.
Tensor integer_matmul(Tensor a, Tensor b) {
  return squeeze(reduce(unsqueeze(a, {-1}) * unsqueeze(b, {-3}), ScalarOp::add, {-2}), {-2});
}

void check_convolution(Tensor x, Tensor weights, const WindowGeometry& geometry, int64_t groups) {
  constexpr size_t max_axes = 3;
  require_same_type(x, weights);
  const size_t axes = x.rank() - 2;
  if (!is_float(x.dtype()) || x.rank() < 3 || axes > max_axes || weights.rank() != x.rank()) {
    throw InputError("a convolution takes floats with 1 to {} spatial axes, not {} and {}", max_axes,
                     to_string(x.type()), to_string(weights.type()));
  }
  for (const Shape* list : {&geometry.strides, &geometry.dilations, &geometry.before, &geometry.after}) {
    if (list->size() != axes) throw InputError("strides, dilations and padding must cover the {} spatial axes", axes);
  }
  if (groups < 1 || x.shape()[1] % groups != 0 || weights.shape()[0] % groups != 0) {
    throw InputError("{} groups do not divide the channels of {} and {}", groups, to_string(x.shape()),
                     to_string(weights.shape()));
  }
}

}  // namespace

Tensor contract(Tensor x, Tensor weights, Shape strides, const Shape& dilations, DataType sums) {
  const size_t axes = x.rank() - 3;
  const Shape kernel = part_of(weights.shape(), 1, 1 + axes);
  const Shape places = x.shape()[2] == 0 && axes == 1
                           ? Shape{0}
                           : window_positions(part_of(x.shape(), 2, 2 + axes), kernel, strides, dilations);
  const TensorType type{sums, joined({part_of(x.shape(), 0, 2), places, {weights.shape().back()}})};
  if (x.elements() == 0 || weights.elements() == 0) return x.graph().filled(type, 0);
  for (size_t i = 0; i < axes; ++i) {
    // Elements that no window covers need not travel.
    if (kernel[i] == 1) x = slice(x, static_cast<int64_t>(2 + i), 0, max_elements, std::exchange(strides[i], 1));
  }
  return x.graph().add(Contraction{strides, dilations}, {x, weights}, type);
}

Tensor matmul(Tensor a, Tensor b) { return matmul(a, b, DataType::float32); }

Tensor matmul(Tensor a, Tensor b, DataType partials) {
  require_same_type(a, b);
  if (partials != DataType::float32 && (partials != DataType::float16 || a.dtype() != partials)) {
    throw InputError("products of {} cannot have partial sums of {}", name_of(a.dtype()), name_of(partials));
  }
  if (a.rank() == 0 || b.rank() == 0 || a.shape().back() != b.shape()[b.rank() < 2 ? 0 : b.rank() - 2]) {
    throw InputError("cannot multiply matrices of {} and {}", to_string(a.shape()), to_string(b.shape()));
  }
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, {0}), b, partials), {b.rank() == 1 ? -1 : -2});
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, {1}), partials), {-1});
  if (!is_float(a.dtype())) return integer_matmul(a, b);

  const Shape b_batch = part_of(b.shape(), 0, b.rank() - 2);
  const Shape batch = broadcast_shapes(part_of(a.shape(), 0, a.rank() - 2), b_batch);
  const int64_t m = a.shape()[a.rank() - 2];
  const int64_t k = a.shape().back();
  const int64_t n = b.shape().back();
  // Trailing batch axes along which b does not vary share one copy of it.
  size_t grouped = batch.size();
  for (size_t axis = b_batch.size(); grouped > 0 && (axis == 0 || b_batch[--axis] == 1);) --grouped;
  const Shape group_shape = part_of(batch, 0, grouped);
  const int64_t groups = element_count(group_shape);
  a = reshape(broadcast_to(a, joined({batch, {m, k}})), {groups, element_count(part_of(batch, grouped)), m, k});
  b = reshape(broadcast_to(b, joined({group_shape, Shape(batch.size() - grouped, 1), {k, n}})), {groups, 1, k, n});
  return cast(reshape(contract(a, b, {1}, {1}, partials), joined({batch, {m, n}})), a.dtype());
}

Tensor pad_space(Tensor x, const WindowGeometry& geometry, double fill) {
  const Tensor border = x.graph().filled({x.dtype(), {}}, fill);
  const auto axes = std::ssize(geometry.before);
  for (int64_t i = axes - 1; i >= 0; --i) x = pad(x, i - axes, geometry.before[i], geometry.after[i], border);
  return x;
}

Tensor convolution(Tensor x, Tensor weights, const WindowGeometry& geometry, int64_t groups) {
  check_convolution(x, weights, geometry, groups);
  const int64_t batch = x.shape()[0];
  const int64_t channels = weights.shape()[1];
  const int64_t features = weights.shape()[0];
  if (x.shape()[1] / groups != channels) {
    throw InputError("the input has {} channels, but the weights expect {} in each of {} groups", x.shape()[1],
                     channels, groups);
  }
  const Shape space = part_of(all_axes(x.rank() + 1), 3);
  const Tensor padded = pad_space(x, geometry, 0);
  const Tensor images = reshape(padded, joined({{batch, groups, channels}, part_of(padded.shape(), 2)}));
  const Tensor filters = reshape(weights, joined({{groups, features / groups}, part_of(weights.shape(), 1)}));
  const Tensor sums = contract(transpose(images, joined({{1, 0}, space, {2}})),
                               transpose(filters, joined({{0}, space, {2, 1}})), geometry.strides, geometry.dilations);
  const Tensor by_feature = move_axis(move_axis(sums, -1, 2), 0, 1);
  return cast(reshape(by_feature, joined({{batch, features}, part_of(by_feature.shape(), 3)})), x.dtype());
}

Tensor transposed_convolution(Tensor x, Tensor weights, const WindowGeometry& geometry, int64_t groups) {
  check_convolution(x, weights, geometry, groups);
  const size_t axes = x.rank() - 2;
  const Shape kernel = part_of(weights.shape(), 2);
  window_positions(Shape(axes, int64_t{1} << 62), kernel, geometry.strides, geometry.dilations);
  WindowGeometry plain{Shape(axes, 1), geometry.dilations};
  for (size_t i = 0; i < axes; ++i) {
    const auto axis = static_cast<int64_t>(2 + i);
    const int64_t gap = geometry.strides[i] - 1;
    x = spread_out(x, axis, geometry.strides[i], x.graph().filled({x.dtype(), {}}, 0));
    weights = slice(weights, axis, -1, -max_elements, -1);
    const int64_t reach = (kernel[i] - 1) * geometry.dilations[i];
    plain.before.push_back(reach - geometry.before[i]);
    plain.after.push_back(reach - geometry.after[i] - gap);
  }
  const int64_t channels = weights.shape()[0] / groups;
  const int64_t features = weights.shape()[1];
  weights = move_axis(reshape(weights, joined({{groups, channels, features}, kernel})), 1, 2);
  return convolution(x, reshape(weights, joined({{groups * features, channels}, kernel})), plain, groups);
}

}  // namespace ipusim::compiler
