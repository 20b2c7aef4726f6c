#include "compiler/passes/coded_tensor.hpp"

#include "compiler/graph/coding.hpp"
#include "compiler/graph/fingerprint.hpp"
#include "compiler/graph/node_queries.hpp"
#include "compiler/ops/views.hpp"
#include "compiler/passes/node_patterns.hpp"

namespace ipusim::compiler {
namespace {

using Stored = std::function<bool(Tensor)>;

/// No more nodes than this are looked through.
constexpr int deepest = 12;

bool is_zero_literal(Tensor x) {
  x = viewed_by(x);
  return is_literal(x.node()) && x.elements() == 1 && x.node().as<Constant>()->value.real(0) == 0;
}

CodedTensor of_dequantize(Tensor x, const Dequantize& op) {
  const Coding& coding = op.coding;
  CodedTensor coded{input_of(x, 0)};
  const bool plain = !coding.packed && coding.group <= 1;
  const auto parameter = [&](size_t index) {
    return plain ? broadcast_to(input_of(x, index), x.shape()) : input_of(x, index);
  };
  if (coding.shifted) coded.zero_points = parameter(1);
  if (coding.scaled) coded.scales = parameter(part_count(coding) - 1);
  if (!plain) std::tie(coded.axis, coded.packed, coded.group) = std::tuple(op.axis, coding.packed, coding.group);
  return coded;
}

/// The one axis of a view that steps along an axis of its base, if it does so one position at a time from a multiple
/// of `multiple`, and no other axis of the view moves along it.
std::optional<size_t> axis_in_view(const Shape& base, size_t axis, int64_t multiple, const Strided& view,
                                   const Shape& shape) {
  const int64_t step = element_count(part_of(base, axis + 1));
  const int64_t span = step * base[axis];
  const int64_t first = view.offset % span / step;
  int64_t inside = view.offset % step;
  std::optional<size_t> found;
  for (size_t i = 0; i < shape.size(); ++i) {
    const int64_t stride = view.strides[i];
    if (shape[i] == 1 || stride % span == 0) continue;
    if (stride == step && !found) {
      found = i;
    } else if (stride > 0) {
      inside += stride * (shape[i] - 1);
    } else {
      return std::nullopt;
    }
  }
  return found && inside < step && first % multiple == 0 && first + shape[*found] <= base[axis] ? found : std::nullopt;
}

std::optional<CodedTensor> through_view(CodedTensor coded, Tensor x, const Strided& view) {
  const std::array parts = {&coded.codes, &coded.zero_points, &coded.scales};
  if (!coded.axis) {
    for (Tensor* part : parts) *part = *part ? strided(*part, x.shape(), view.offset, view.strides) : Tensor();
    return coded;
  }
  const Shape& base = input_of(x, 0).shape();
  const size_t old_axis = *coded.axis;
  const Coding coding = coded.coding();
  const std::optional<size_t> axis = axis_in_view(base, old_axis, cut_multiple(coding), view, x.shape());
  if (!axis) return std::nullopt;
  const int64_t step = element_count(part_of(base, old_axis + 1));
  const int64_t span = step * base[old_axis];
  for (size_t index = 0; index < parts.size(); ++index) {
    Tensor& part = *parts[index];
    if (!part) continue;
    // The axes outside the coded one have shorter strides in a part, and those inside it have the same.
    const int64_t part_span = step * part.shape()[old_axis];
    Shape strides = view.strides;
    for (int64_t& stride : strides) stride = stride % span == 0 ? stride / span * part_span : stride;
    strides[*axis] = step;
    Shape shape = x.shape();
    shape[*axis] = stored_extent(coding, index, shape[*axis]);
    const int64_t position = stored_position(coding, index, view.offset % span / step);
    part = strided(part, shape, view.offset / span * part_span + position * step + view.offset % step, strides);
  }
  coded.axis = axis;
  return coded;
}

std::optional<CodedTensor> find_coded(Tensor x, const Stored& stored, int depth);

/// Codes of 0 stand for the padding, so there can be no zero points, and only one scale.
std::optional<CodedTensor> through_padding(Tensor x, const Concat& op, const Stored& stored, int depth) {
  std::optional<CodedTensor> coded;
  size_t place = 0;
  const size_t count = x.node().inputs.size();
  for (size_t i = 0; i < count; ++i) {
    if (is_zero_literal(input_of(x, i))) continue;
    if (coded) return std::nullopt;
    place = i;
    coded = find_coded(input_of(x, i), stored, depth + 1);
    if (!coded || coded->axis || coded->zero_points) return std::nullopt;
  }
  if (!coded) return std::nullopt;
  if (coded->scales) {
    const Tensor scale = distinct_elements(coded->scales);
    if (scale.elements() != 1) return std::nullopt;
    coded->scales = broadcast_to(scale, x.shape());
  }
  Tensors pieces;
  for (size_t i = 0; i < count; ++i)
    pieces.push_back(i == place ? coded->codes : x.graph().filled({coded->codes.dtype(), input_of(x, i).shape()}, 0));
  coded->codes = concat(pieces, static_cast<int64_t>(op.axis));
  return coded;
}

std::optional<CodedTensor> through_step(Tensor x, const Elementwise::Step& step, const Stored& stored, int depth) {
  if (!is_float(step.type) || size_of(step.type) == 1 || step.saturates || x.node().directives.sealed)
    return std::nullopt;
  if (step.op == ScalarOp::cast) {
    const Tensor source = input_of(x, 0);
    const bool bytes = size_of(source.dtype()) == 1 && source.dtype() != DataType::boolean;
    const bool widened = source.dtype() == DataType::bfloat16 && step.type == DataType::float32;
    if ((bytes || widened) && stored(source)) return CodedTensor{source};
    std::optional<CodedTensor> coded = step.floats ? find_coded(source, stored, depth + 1) : std::nullopt;
    return coded && size_of(coded->codes.dtype()) == 1 ? coded : std::nullopt;
  }
  for (size_t i = 0; i < 2 && step.op == ScalarOp::mul; ++i) {
    const Tensor factor = input_of(x, 1 - i);
    if (factor.node().as<Strided>() == nullptr || distinct_elements(factor).elements() == factor.elements()) continue;
    std::optional<CodedTensor> coded = find_coded(input_of(x, i), stored, depth + 1);
    if (!coded || coded->axis || coded->scales || size_of(coded->codes.dtype()) > 1) continue;
    coded->scales = factor;
    return coded;
  }
  return std::nullopt;
}

std::optional<CodedTensor> find_coded(Tensor x, const Stored& stored, int depth) {
  const Node& node = x.node();
  if (depth == deepest || !is_float(x.dtype()) || size_of(x.dtype()) == 1) return std::nullopt;
  if (const auto* op = node.as<Dequantize>()) return of_dequantize(x, *op);
  if (const auto* op = node.as<Concat>()) return through_padding(x, *op, stored, depth);
  if (const Elementwise::Step* step = only_step(node)) return through_step(x, *step, stored, depth);
  const auto* view = node.as<Strided>();
  const std::optional<CodedTensor> base =
      view != nullptr ? find_coded(input_of(x, 0), stored, depth + 1) : std::nullopt;
  return base ? through_view(*base, x, *view) : std::nullopt;
}

}  // namespace

std::optional<CodedTensor> CodedTensor::behind(Tensor x, const Stored& stored) { return find_coded(x, stored, 0); }

Tensors CodedTensor::parts() const {
  Tensors all = {codes};
  if (zero_points) all.push_back(zero_points);
  if (scales) all.push_back(scales);
  return all;
}

Tensor distinct_elements(Tensor x) {
  const auto* view = x.node().as<Strided>();
  if (view == nullptr) return x;
  Shape shape = x.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = view->strides[axis] == 0 ? 1 : shape[axis];
  return shape == x.shape() ? x : strided(x, shape, 0, row_major_strides(x.shape()));
}

}  // namespace ipusim::compiler
