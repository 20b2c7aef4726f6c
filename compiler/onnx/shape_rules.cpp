#include <cmath>

#include "compiler/onnx/rules.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/ops/views.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

Tensor integer_constant(Graph& graph, const Shape& shape, const Shape& values) {
  return graph.constant(HostTensor::from_integers({DataType::int64, shape}, {values.data(), values.size()}));
}

Tensor constant(const Call& call) {
  for (const std::string_view name : {"value_float", "value_floats", "value_int", "value_ints"}) {
    if (call.has(name)) return call.constant(name);
  }
  return call.constant("value");
}

Tensor constant_of_shape(const Call& call) {
  const Tensor value = call.has("value") ? call.constant("value") : call.graph().filled({DataType::float32, {}}, 0);
  return broadcast_to(reshape(value, {}), call.known_list(0));
}

Tensor shape_of(const Call& call) {
  const auto rank = static_cast<int64_t>(call[0].rank());
  return slice(integer_constant(call.graph(), {rank}, call[0].shape()), 0, call.integer("start", 0),
               call.integer("end", rank));
}

int64_t range_length(const HostTensor& start, const HostTensor& limit, const HostTensor& step) {
  // A long double holds any int64 exactly.
  const auto number = [](const HostTensor& x) {
    return is_float(x.type().type) ? x.real(0) : static_cast<long double>(x.integer(0));
  };
  const auto distance = static_cast<double>(number(limit) - number(start));
  const double count = std::max(std::ceil(distance / step.real(0)), 0.0);
  if (step.real(0) == 0 || !(count <= Evaluator::max_elements))
    throw InputError("a range may have up to {} steps", Evaluator::max_elements);
  return static_cast<int64_t>(count);
}

Tensor range(const Call& call) {
  const HostTensor& start = call.known_scalar(0);
  const int64_t count = range_length(start, call.known_scalar(1), call.known_scalar(2));
  call.ignore({"stash_type"});
  return in_single_precision(reshape(call[0], {}), [&](Tensor first) {
    const DataType type = first.meant_dtype();
    return first + cast(positions(call.graph(), {count}, 0), type) * reshape(cast(call[2], type), {});
  });
}

Tensor reshape_rule(const Call& call) {
  const Tensor x = call[0];
  Shape shape = call.list_or_input("shape", 1);
  const bool zero_copies = !call.flag("allowzero");
  for (size_t axis = 0; zero_copies && axis < std::min(shape.size(), x.rank()); ++axis) {
    if (shape[axis] == 0) shape[axis] = x.shape()[axis];
  }
  if (const auto open = std::find(shape.begin(), shape.end(), -1); open != shape.end()) {
    *open = 1;
    check_shape(shape);
    if (element_count(shape) > 0) *open = x.elements() / element_count(shape);
  }
  return reshape(x, shape);
}

Tensor flatten_rule(const Call& call) {
  const Shape& shape = call[0].shape();
  const int64_t given = call.integer("axis", 1);
  const size_t axis = given == std::ssize(shape) ? shape.size() : checked_axis(given, shape.size());
  return reshape(call[0], {element_count(part_of(shape, 0, axis)), element_count(part_of(shape, axis))});
}

Tensor transpose_rule(const Call& call) {
  const Shape axes = all_axes(call[0].rank());
  return transpose(call[0], call.list("perm", Shape(axes.rbegin(), axes.rend())));
}

Tensor squeeze_rule(const Call& call) {
  Shape ones;
  for (const int64_t axis : all_axes(call[0].rank())) {
    if (call[0].shape()[axis] == 1) ones.push_back(axis);
  }
  return squeeze(call[0], call.list_or_input("axes", 1, ones));
}

Tensor slice_rule(const Call& call) {
  const Shape starts = call.list_or_input("starts", 1);
  const Shape ends = call.list_or_input("ends", 2);
  const Shape axes = checked_axes(call.list_or_input("axes", 3, all_axes(starts.size())), call[0].rank());
  const Shape steps = call.has(4) ? call.known_list(4) : Shape(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
    throw InputError("starts, ends, axes and steps must be equally long");
  }
  Tensor x = call[0];
  // Unlike Python, ONNX moves a start before the first element onto it, even when stepping backwards.
  for (size_t i = 0; i < axes.size(); ++i)
    x = slice(x, axes[i], std::max(starts[i], -x.shape()[axes[i]]), ends[i], steps[i]);
  return x;
}

Tensors split(const Call& call) {
  const int64_t axis = call.integer("axis", 0);
  const int64_t extent = call[0].shape()[checked_axis(axis, call[0].rank())];
  const int64_t count = call.output_count();
  if (count == 0 || call.integer("num_outputs", count) != count)
    throw InputError("num_outputs is not the number of outputs");
  Shape even(count, ceil_div(extent, count));
  even.back() = extent - (count - 1) * even.back();
  Tensors parts;
  int64_t position = 0;
  for (const int64_t size : call.list_or_input("split", 1, even)) {
    if (size < 0 || size > extent - position) throw InputError("the parts do not fit in an axis of {}", extent);
    parts.push_back(slice(call[0], axis, position, position + size));
    position += size;
  }
  if (position != extent) throw InputError("the parts cover {} of an axis of {}", position, extent);
  return parts;
}

/// `count` copies side by side.
Tensor repeated(Tensor x, int64_t axis, int64_t count) {
  Shape copies = x.shape();
  copies.insert(copies.begin() + axis, count);
  const Tensor all = broadcast_to(unsqueeze(x, {axis}), copies);
  Shape shape = x.shape();
  shape[axis] *= count;
  return reshape(all, shape);
}

Tensor tile(const Call& call) {
  Tensor x = call[0];
  const Shape repeats = call.known_list(1);
  if (repeats.size() != x.rank()) throw InputError("there must be a count for each of the {} axes", x.rank());
  for (const int64_t axis : all_axes(x.rank())) x = repeated(x, axis, repeats[axis]);
  return x;
}

/// Pads with the tensor's own elements: a window on enough copies of one period.
Tensor pad_from_within(Tensor x, int64_t axis, int64_t before, int64_t after, std::string_view mode) {
  const int64_t extent = x.shape()[axis];
  if (before == 0 && after == 0) return x;
  if (extent == 0) throw InputError("an empty axis cannot be padded in mode '{}'", mode);
  if (mode == "edge") {
    return concat({repeated(slice(x, axis, 0, 1), axis, before), x, repeated(slice(x, axis, -1, extent), axis, after)},
                  axis);
  }
  const Tensor period = mode == "wrap" || extent < 3 ? x : concat({x, slice(x, axis, -2, 0, -1)}, axis);
  const int64_t length = period.shape()[axis];
  const int64_t start = round_up(before, length) - before;
  const int64_t stop = start + before + extent + after;
  return slice(repeated(period, axis, ceil_div(stop, length)), axis, start, stop);
}

Tensor pad_rule(const Call& call) {
  Tensor x = call[0];
  const std::string_view mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Shape pads = call.list_or_input("pads", 1);
  const Shape axes = call.has(3) ? checked_axes(call.known_list(3), x.rank()) : all_axes(x.rank());
  const Tensor fill = call.has(2) ? reshape(call[2], {}) : call.graph().filled({x.dtype(), {}}, call.real("value", 0));
  if (pads.size() != 2 * axes.size()) throw InputError("there must be two pads for each of the {} axes", axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t before = pads[i];
    const int64_t after = pads[axes.size() + i];
    const Tensor filled = pad(x, axes[i], before, after, fill);
    const Tensor cut = pad(x, axes[i], std::min<int64_t>(before, 0), std::min<int64_t>(after, 0), fill);
    x = mode == "constant"
            ? filled
            : pad_from_within(cut, axes[i], std::max<int64_t>(before, 0), std::max<int64_t>(after, 0), mode);
  }
  return x;
}

Tensor centre_crop_or_pad(const Call& call) {
  Tensor x = call[0];
  const Shape axes = checked_axes(call.list("axes", all_axes(x.rank())), x.rank());
  const Shape extents = call.known_list(1);
  check_shape(extents);
  if (extents.size() != axes.size()) throw InputError("there must be an extent for each of the {} axes", axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t growth = extents[i] - x.shape()[axes[i]];
    x = zero_padded(x, axes[i], growth / 2, growth - growth / 2);
  }
  return x;
}

/// How far above the diagonal each element of a batch of matrices is.
Tensor diagonals(Tensor x) {
  if (x.rank() < 2) throw InputError("the input must have two axes or more");
  return positions(x.graph(), x.shape(), x.rank() - 1) - positions(x.graph(), x.shape(), x.rank() - 2);
}

Tensor triangle(const Call& call) {
  const Operand limit = call.has(1) ? Operand(reshape(call[1], {})) : 0;
  const Tensor kept =
      call.flag("upper", true) ? less_equal(limit, diagonals(call[0])) : less_equal(diagonals(call[0]), limit);
  return select(kept, call[0], 0);
}

Tensor eye_like(const Call& call) {
  const DataType type = call.has("dtype") ? onnx_data_type(call.integer("dtype")) : call[0].meant_dtype();
  return cast(equal(diagonals(call[0]), static_cast<double>(call.integer("k", 0))), type);
}

Tensor one_hot(const Call& call) {
  const int64_t depth = call.known_scalar(1).integer(0);
  check_shape({depth});
  const auto axis = static_cast<int64_t>(checked_axis(call.integer("axis", -1), call[0].rank() + 1));
  const Tensor indices =
      unsqueeze(call[0].dtype() == DataType::int32 ? call[0] : cast(call[0], DataType::int32), {axis});
  Shape shape = indices.shape();
  shape[axis] = depth;
  const Tensor wrapped = select(less(indices, 0), minimum(indices, 0) + static_cast<double>(depth), indices);
  const Tensor values = reshape(call[2], {2});
  return select(equal(wrapped, positions(call.graph(), shape, axis)), slice(values, 0, 1, 2), slice(values, 0, 0, 1));
}

int64_t block_size(const Call& call) {
  const int64_t block = call.integer("blocksize");
  if (call[0].rank() != 4 || block < 1 || block > 1 << 16)
    throw InputError("there must be 4 axes and a positive block size");
  return block;
}

Tensor depth_to_space(const Call& call) {
  const int64_t b = block_size(call);
  const Shape& s = call[0].shape();
  const int64_t channels = s[1] / (b * b);
  const Tensor blocks = call.choice("mode", {"DCR", "CRD"}) == "DCR"
                            ? transpose(reshape(call[0], {s[0], b, b, channels, s[2], s[3]}), {0, 3, 4, 1, 5, 2})
                            : transpose(reshape(call[0], {s[0], channels, b, b, s[2], s[3]}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {s[0], channels, s[2] * b, s[3] * b});
}

Tensor space_to_depth(const Call& call) {
  const int64_t b = block_size(call);
  const Shape& s = call[0].shape();
  const Shape order = call.choice("mode", {"DCR", "CRD"}) == "DCR" ? Shape{0, 3, 5, 1, 2, 4} : Shape{0, 1, 3, 5, 2, 4};
  const Tensor blocks = transpose(reshape(call[0], {s[0], s[1], s[2] / b, b, s[3] / b, b}), order);
  return reshape(blocks, {s[0], s[1] * b * b, s[2] / b, s[3] / b});
}

}  // namespace

std::vector<Rule> shape_rules() {
  using C = const Call&;
  return {
      {"CenterCropPad", centre_crop_or_pad},
      {"Concat", [](C c) { return concat(c.inputs(), c.integer("axis")); }},
      {"Constant", constant},
      {"ConstantOfShape", constant_of_shape},
      {"DepthToSpace", depth_to_space},
      {"Expand", [](C c) { return broadcast_to(c[0], broadcast_shapes(c[0].shape(), c.known_list(1))); }},
      {"EyeLike", eye_like},
      {"Flatten", flatten_rule},
      {"OneHot", one_hot},
      {"Pad", pad_rule},
      {"Range", range},
      {"Reshape", reshape_rule},
      {"Shape", shape_of},
      {"Size", [](C c) { return integer_constant(c.graph(), {}, {c[0].elements()}); }},
      {"Slice", slice_rule},
      {"SpaceToDepth", space_to_depth},
      {"Split", split},
      {"Squeeze", squeeze_rule},
      {"Tile", tile},
      {"Transpose", transpose_rule},
      {"Trilu", triangle},
      {"Unsqueeze", [](C c) { return unsqueeze(c[0], c.list_or_input("axes", 1)); }},
  };
}

}  // namespace ipusim::compiler
