#include "compiler/ops/products.hpp"

#include <algorithm>

#include "compiler/graph/placement.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/math.hpp"
#include "spec/isa/matrix.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

void require_same_type(Tensor a, Tensor b) {
  if (a.dtype() != b.dtype()) throw InputError("the operands are {} and {}", name_of(a.dtype()), name_of(b.dtype()));
}

/// The matrix unit has no integer mode.
Tensor integer_matmul(Tensor a, Tensor b) {
  return squeeze(reduce(unsqueeze(a, {-1}) * unsqueeze(b, {-3}), ScalarOp::add, {-2}), {-2});
}

/// How many strided views lie between `x` and the tensor that they show.
int view_depth(Tensor x) {
  int depth = 0;
  for (; x.node().as<Strided>() != nullptr; ++depth) x = {x.graph(), x.node().inputs[0]};
  return depth;
}

/// A product of floats has the type of its partial sums.
Tensor product(Tensor a, Tensor b, DataType partials) {
  require_same_type(a, b);
  if (!can_sum_in(a.dtype(), partials)) {
    throw InputError("products of {} cannot have partial sums of {}", name_of(a.dtype()), name_of(partials));
  }
  if (a.rank() == 0 || b.rank() == 0 || a.shape().back() != b.shape()[b.rank() < 2 ? 0 : b.rank() - 2]) {
    throw InputError("cannot multiply matrices of {} and {}", to_string(a.shape()), to_string(b.shape()));
  }
  if (a.rank() == 1) return squeeze(product(unsqueeze(a, {0}), b, partials), {b.rank() == 1 ? -1 : -2});
  if (b.rank() == 1) return squeeze(product(a, unsqueeze(b, {1}), partials), {-1});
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
  // The rows of a batch make one axis where their strides allow it, however the front end shaped them.
  const Tensor rows = reshape(a, {groups, 1, a.shape()[1] * m, k});
  if (view_depth(rows) <= std::max(view_depth(a), 1)) a = rows;
  b = reshape(broadcast_to(b, joined({group_shape, Shape(batch.size() - grouped, 1), {k, n}})), {groups, 1, k, n});
  return reshape(contract(a, b, {1}, {1}, partials), joined({batch, {m, n}}));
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

/// Adds up what the taps of a kernel give along one axis. `x` has the input's positions along `axis`, and the taps
/// along the next; the result has `extent` outputs in place of both. Tap t of position p goes to output `first` + p *
/// stride + t * dilation.
Tensor overlap_added(Tensor x, int64_t axis, int64_t stride, int64_t dilation, int64_t first, int64_t extent) {
  // Neighbouring taps that fit between two positions do not overlap, and so make one term.
  const int64_t block = dilation == 1 ? stride : 1;
  const int64_t length = x.shape()[axis] * stride;
  Tensor sum;
  for (int64_t tap = 0; tap < x.shape()[axis + 1]; tap += block) {
    const Tensor taps = slice(x, axis + 1, tap, tap + block);
    const Tensor line = reshape(zero_padded(taps, axis + 1, 0, stride - taps.shape()[axis + 1]),
                                joined({part_of(x.shape(), 0, axis), {length}, part_of(x.shape(), axis + 2)}));
    const int64_t before = first + tap * dilation;
    const Tensor term = zero_padded(line, axis, before, extent - length - before);
    sum = sum ? sum + term : term;
  }
  return sum;
}

/// A transposed convolution of [groups, batch, space..., channels] with [groups, channels, kernel..., features], as
/// [groups, batch, outputs..., features]. Each element is multiplied by each tap, and the products are added where they
/// land. No weight meets a zero that is not in the input, so one that is infinite spoils only its own outputs.
Tensor spread_products(Tensor x, Tensor weights, const WindowGeometry& geometry, const Shape& outputs) {
  const size_t axes = outputs.size();
  const Shape space = part_of(x.shape(), 2, 2 + axes);
  const Shape kernel = part_of(weights.shape(), 2, 2 + axes);
  const Shape leading = part_of(x.shape(), 0, 2);
  const int64_t features = weights.shape().back();

  // A large kernel goes in parts, so that its products are not much larger than the result.
  constexpr double always_small = 1 << 20;
  const auto elements = [&](const Shape& a, const Shape& b) {
    const Shape all = joined({leading, {features}, a, b});
    return std::accumulate(all.begin(), all.end(), 1.0, std::multiplies<double>());
  };
  if (element_count(kernel) > 1 && elements(space, kernel) > std::max(always_small, 4 * elements(outputs, {}))) {
    const int64_t longest = std::max_element(kernel.begin(), kernel.end()) - kernel.begin();
    const int64_t cut = kernel[longest] / 2;
    WindowGeometry later = geometry;
    later.before[longest] -= cut * geometry.dilations[longest];
    const Tensor first = spread_products(x, slice(weights, 2 + longest, 0, cut), geometry, outputs);
    const Tensor second = spread_products(x, slice(weights, 2 + longest, cut, max_elements), later, outputs);
    const Directed at_once(x.graph(), &Directives::sealed, true);
    return first + second;
  }

  const int64_t channels = weights.shape()[1];
  Tensor sums = matmul_sums(reshape(x, {leading[0], leading[1] * element_count(space), channels}),
                            reshape(weights, {leading[0], channels, element_count(kernel) * features}));
  sums = reshape(sums, joined({leading, space, kernel, {features}}));
  for (size_t i = 0; i < axes; ++i) {
    const auto axis = static_cast<int64_t>(2 + i);
    sums = overlap_added(move_axis(sums, static_cast<int64_t>(2 + axes), axis + 1), axis, geometry.strides[i],
                         geometry.dilations[i], -geometry.before[i], outputs[i]);
  }
  return sums;
}

/// How many terms `spread_products` adds up for one output, at most.
double overlapping_terms(const Shape& kernel, const WindowGeometry& geometry) {
  double terms = 1;
  for (size_t i = 0; i < kernel.size(); ++i)
    terms *= static_cast<double>(geometry.dilations[i] == 1 ? ceil_div(kernel[i], geometry.strides[i]) : kernel[i]);
  return terms;
}

/// The same as `spread_products` for finite weights, in one step however large the kernel is: a plain convolution of
/// the input, with zeros between and around its elements.
Tensor convolved_with_zeros(Tensor x, Tensor weights, const WindowGeometry& geometry) {
  const size_t axes = geometry.strides.size();
  for (size_t i = 0; i < axes; ++i) {
    const auto axis = static_cast<int64_t>(2 + i);
    const int64_t reach = (weights.shape()[axis] - 1) * geometry.dilations[i];
    x = zero_padded(spread_out(x, axis, geometry.strides[i], x.graph().filled({x.dtype(), {}}, 0)), axis,
                    reach - geometry.before[i], reach - geometry.after[i] - (geometry.strides[i] - 1));
    weights = flipped(weights, axis);
  }
  return widened(contract(x, move_axis(weights, 1, -2), Shape(axes, 1), geometry.dilations));
}

/// [groups, batch, positions..., features] as [batch, groups * features, positions...].
Tensor by_feature(Tensor sums) {
  const Tensor turned = move_axis(move_axis(sums, -1, 2), 0, 1);
  const Shape& shape = turned.shape();
  return reshape(turned, joined({{shape[0], shape[1] * shape[2]}, part_of(shape, 3)}));
}

/// [batch, groups * channels, space...] as [groups, batch, space..., channels].
Tensor by_group(Tensor x, int64_t groups) {
  const Tensor images = reshape(x, joined({{x.shape()[0], groups, x.shape()[1] / groups}, part_of(x.shape(), 2)}));
  return move_axis(move_axis(images, 2, -1), 1, 0);
}

}  // namespace

Tensor contract(Tensor x, Tensor weights, Shape strides, const Shape& dilations, DataType sums) {
  const size_t axes = x.rank() - 3;
  const Shape kernel = part_of(weights.shape(), 1, 1 + axes);
  const Shape places = x.shape()[2] == 0 && axes == 1
                           ? Shape{0}
                           : window_positions(part_of(x.shape(), 2, 2 + axes), kernel, strides, dilations);
  if (sums == DataType::float32) sums = partials_for(x);
  const TensorType type{sums, joined({part_of(x.shape(), 0, 2), places, {weights.shape().back()}})};
  if (x.elements() == 0 || weights.elements() == 0) return x.graph().filled(type, 0);
  for (size_t i = 0; i < axes; ++i) {
    // Elements that no window covers need not travel.
    if (kernel[i] == 1) x = slice(x, static_cast<int64_t>(2 + i), 0, max_elements, std::exchange(strides[i], 1));
  }
  return x.graph().add(Contraction{strides, dilations}, {x, weights}, type);
}

DataType partials_for(Tensor x) {
  return x.dtype() == DataType::float16 && x.graph().directives().half_partials ? x.dtype() : DataType::float32;
}

bool can_sum_in(DataType operands, DataType partials) {
  return partials == DataType::float32 || isa::find_matrix_form(operands, partials) != nullptr;
}

Tensor matmul(Tensor a, Tensor b) { return matmul(a, b, DataType::float32); }

Tensor matmul(Tensor a, Tensor b, DataType partials) {
  const Tensor sums = product(a, b, partials);
  return is_float(a.dtype()) ? cast(sums, a.dtype()) : sums;
}

Tensor matmul_sums(Tensor a, Tensor b, DataType partials) {
  const Tensor sums = product(a, b, partials);
  return is_float(a.dtype()) ? widened(sums) : sums;
}

Tensor pad_space(Tensor x, const WindowGeometry& geometry, double fill) {
  const Tensor border = x.graph().filled({x.dtype(), {}}, fill);
  const auto axes = std::ssize(geometry.before);
  for (int64_t i = axes - 1; i >= 0; --i) x = pad(x, i - axes, geometry.before[i], geometry.after[i], border);
  return x;
}

Tensor convolution_sums(Tensor x, Tensor weights, const WindowGeometry& geometry, int64_t groups) {
  check_convolution(x, weights, geometry, groups);
  const int64_t channels = weights.shape()[1];
  const int64_t features = weights.shape()[0];
  if (x.shape()[1] / groups != channels) {
    throw InputError("the input has {} channels, but the weights expect {} in each of {} groups", x.shape()[1],
                     channels, groups);
  }
  const Shape space = part_of(all_axes(x.rank() + 1), 3);
  const Tensor images = by_group(pad_space(x, geometry, 0), groups);
  const Tensor filters = reshape(weights, joined({{groups, features / groups}, part_of(weights.shape(), 1)}));
  return widened(by_feature(
      contract(images, transpose(filters, joined({{0}, space, {2, 1}})), geometry.strides, geometry.dilations)));
}

Tensor transposed_convolution_sums(Tensor x, Tensor weights, const WindowGeometry& geometry, int64_t groups) {
  check_convolution(x, weights, geometry, groups);
  if (x.shape()[1] != weights.shape()[0])
    throw InputError("the input has {} channels, but the weights expect {}", x.shape()[1], weights.shape()[0]);
  const size_t axes = x.rank() - 2;
  const Shape kernel = part_of(weights.shape(), 2);
  window_positions(Shape(axes, int64_t{1} << 62), kernel, geometry.strides, geometry.dilations);
  Shape outputs;
  for (size_t i = 0; i < axes; ++i) {
    check_shape({x.shape()[2 + i], geometry.strides[i]});
    outputs.push_back((x.shape()[2 + i] - 1) * geometry.strides[i] + (kernel[i] - 1) * geometry.dilations[i] + 1 -
                      geometry.before[i] - geometry.after[i]);
    if (outputs[i] < 1) throw InputError("the padding leaves nothing of spatial axis {}", i);
  }
  check_shape(joined({{x.shape()[0], groups, weights.shape()[1]}, outputs}));
  const Tensor filters = reshape(weights, joined({{groups, weights.shape()[0] / groups}, part_of(weights.shape(), 1)}));
  // Each term that `spread_products` adds up costs operations of its own, so their number is limited.
  constexpr double most_terms = 128;
  const Tensor images = by_group(x, groups);
  return by_feature(overlapping_terms(kernel, geometry) <= most_terms
                        ? spread_products(images, move_axis(filters, 2, -1), geometry, outputs)
                        : convolved_with_zeros(images, move_axis(filters, 2, -1), geometry));
}

Tensor convolution(Tensor x, Tensor weights, const WindowGeometry& geometry, int64_t groups) {
  return cast(convolution_sums(x, weights, geometry, groups), x.dtype());
}

Tensor transposed_convolution(Tensor x, Tensor weights, const WindowGeometry& geometry, int64_t groups) {
  return cast(transposed_convolution_sums(x, weights, geometry, groups), x.dtype());
}

}  // namespace ipusim::compiler
