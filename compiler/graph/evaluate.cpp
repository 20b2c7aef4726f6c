#include "compiler/graph/evaluate.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/graph/strides.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

using Inputs = std::vector<HostTensor>;

TensorType wide(DataType type, const Shape& shape) { return {type == DataType::int32 ? DataType::int64 : type, shape}; }

/// Fills a tensor with `element(index)`, computed as reals or as integers.
template <typename Element>
HostTensor generate(const TensorType& type, Element element) {
  std::vector<decltype(element(0))> values(type.elements());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = element(i);
  if constexpr (std::is_integral_v<decltype(element(0))>) {
    return HostTensor::from_integers(type, values);
  } else {
    // The device computes a narrow float in float32, and rounds that.
    if (is_narrow_float(type.type)) {
      for (double& value : values) value = static_cast<float>(value);
    }
    return HostTensor::from_reals(type, values);
  }
}

template <typename Number>
Number number_at(const HostTensor& tensor, int64_t index) {
  if constexpr (std::is_integral_v<Number>) {
    return tensor.integer(index);
  } else {
    return tensor.real(index);
  }
}

HostTensor view(const Node& node, const Strided& op, const HostTensor& input) {
  const TensorType type{input.type().type, node.type.shape};
  const int64_t size = size_of(type.type);
  std::vector<std::byte> bytes(type.bytes());
  pack_strided(&input.bytes()[op.offset * size], op.strides, type.shape, size, bytes.data());
  return {type, Blob::owning(std::move(bytes))};
}

HostTensor concatenate(const Node& node, size_t axis, const Inputs& inputs) {
  const TensorType type = wide(node.type.type, node.type.shape);
  const Shape strides = row_major_strides(type.shape);
  const int64_t size = size_of(type.type);
  std::vector<std::byte> bytes(type.bytes());
  int64_t position = 0;
  for (const HostTensor& input : inputs) {
    unpack_strided(input.converted(type.type).bytes().data(), strides, input.shape(), size,
                   &bytes[position * strides[axis] * size]);
    position += input.shape()[axis];
  }
  return {type, Blob::owning(std::move(bytes))};
}

/// Only int64 keeps more than the device's 32 bits.
int64_t wrapped(int64_t value, bool int64) { return int64 ? value : static_cast<int32_t>(value); }

/// As the device converts a float, but with 64 bits for an int64.
int64_t truncated(double value, bool int64) {
  if (!int64) return std::isnan(value) ? 0 : static_cast<int64_t>(std::clamp(value, -0x1p31, 0x1p31 - 1));
  // This is undefined, and models rely on it being harmless: T5 converts log(0), and then selects something else.
  if (!std::isfinite(value)) return truncated(value, false);
  if (!(value >= -0x1p63 && value < 0x1p63)) throw InputError("{} does not fit in int64", value);
  return static_cast<int64_t>(value);
}

template <typename Number>
Number step_at(const ScalarOpInfo::Form<Number>& form, const Inputs& operands, int64_t index) {
  const auto operand = [&](size_t k) { return k < operands.size() ? number_at<Number>(operands[k], index) : Number{}; };
  return form.evaluate(operand(0), operand(1), operand(2));
}

HostTensor apply_step(const Elementwise::Step& step, const Shape& shape, const Inputs& operands) {
  const TensorType type = wide(step.type, shape);
  const ScalarOpInfo& info = info_of(step.op);
  if (step.floats && step.op == ScalarOp::cast && !is_float(step.type))
    return generate(type, [&](int64_t i) { return truncated(operands[0].real(i), step.int64); });
  if (step.saturates) {
    const double largest = format_of(step.type).largest();
    return generate(
        type, [&](int64_t i) { return std::clamp(step_at(info.on_floats.value(), operands, i), -largest, largest); });
  }
  if (step.floats) return generate(type, [&](int64_t i) { return step_at(info.on_floats.value(), operands, i); });

  const bool needs_divisor = !step.quiet && (step.op == ScalarOp::div || step.op == ScalarOp::rem);
  const bool wraps = step.type == DataType::int32 && (may_overflow(step.op, false) || step.op == ScalarOp::cast);
  return generate(type, [&](int64_t i) {
    if (needs_divisor && operands[1].integer(i) == 0) throw InputError("integer division by zero");
    return wrapped(step_at(info.on_integers.value(), operands, i), step.int64 || !wraps);
  });
}

HostTensor apply_formula(const Node& node, const Elementwise& formula, const Inputs& inputs) {
  Inputs results;
  for (const Elementwise::Step& step : formula.steps) {
    Inputs operands;
    for (const Elementwise::Operand& operand : step.operands)
      operands.push_back((operand.is_step ? results : inputs)[operand.index]);
    results.push_back(apply_step(step, node.type.shape, operands));
  }
  return results.back();
}

template <typename Number>
HostTensor fold(const Node& node, const ScalarOpInfo::Form<Number>& form, const HostTensor& input) {
  Shape strides = row_major_strides(node.type.shape);
  for (size_t axis = 0; axis < strides.size(); ++axis) strides[axis] *= node.type.shape[axis] == 1 ? 0 : 1;
  std::vector<std::optional<Number>> totals(node.type.elements());
  Shape index(strides.size(), 0);
  for (int64_t i = 0; i < input.type().elements(); ++i, next_index(index, input.shape())) {
    auto& total = totals[offset_of(index, strides)];
    total = total ? form.evaluate(*total, number_at<Number>(input, i), 0) : number_at<Number>(input, i);
  }
  return generate(wide(node.type.type, node.type.shape), [&](int64_t i) {
    if constexpr (std::is_integral_v<Number>) {
      return wrapped(totals[i].value(), node.is_int64() || !may_overflow(std::get<Reduce>(node.op).op, false));
    } else {
      return totals[i].value();
    }
  });
}

HostTensor look_up(const Node& node, const Gather& gather, const HostTensor& table, const HostTensor& indices) {
  const int64_t rows = table.shape()[gather.axis];
  const int64_t size = size_of(table.type().type);
  // One index picks a contiguous run: everything inside the indexed axis and the last axis that the indices vary along.
  Shape index_strides(table.shape().size(), 0);
  size_t outer_axes = gather.axis + 1;
  if (indices.shape().size() == 1) index_strides[gather.axis] = 1;
  for (size_t axis = 0; indices.shape().size() > 1 && axis < index_strides.size(); ++axis) {
    if (indices.shape()[axis] == 1) continue;
    index_strides[axis] = row_major_strides(indices.shape())[axis];
    outer_axes = std::max(outer_axes, axis + 1);
  }
  const Shape runs = part_of(node.type.shape, 0, outer_axes);
  const Shape table_strides = part_of(row_major_strides(table.shape()), 0, outer_axes);
  index_strides.resize(outer_axes);

  std::vector<std::byte> bytes;
  Shape place(outer_axes, 0);
  do {
    const int64_t index = indices.integer(offset_of(place, index_strides));
    if (index >= rows || index < (gather.wraps ? -rows : 0))
      throw InputError("index {} is out of range for an axis of {}", index, rows);
    const int64_t first = offset_of(place, table_strides) +
                          ((index < 0 ? index + rows : index) - place[gather.axis]) * table_strides[gather.axis];
    const auto run = table.bytes().subspan(first * size, table_strides.back() * size);
    bytes.insert(bytes.end(), run.begin(), run.end());
  } while (next_index(place, runs));
  return {{table.type().type, node.type.shape}, Blob::owning(std::move(bytes))};
}

template <typename Number>
HostTensor sort_rows(const Node& node, const Sort& sort, const HostTensor& input) {
  const int64_t length = input.shape()[1];
  const int64_t k = node.type.shape[2];
  std::vector<int64_t> sources(input.type().elements());
  std::iota(sources.begin(), sources.end(), 0);
  const auto key = [&](int64_t source) {
    const auto value = number_at<Number>(input, source);
    return std::isnan(value) ? std::pair(true, Number{}) : std::pair(false, value);
  };
  for (auto row = sources.begin(); row != sources.end(); row += length)
    std::stable_sort(row, row + length,
                     [&](int64_t a, int64_t b) { return sort.descending ? key(b) < key(a) : key(a) < key(b); });
  const int64_t plane_size = node.type.shape[1] * k;
  return generate(wide(node.type.type, node.type.shape), [&](int64_t i) {
    const int64_t source = sources[i % plane_size / k * length + i % k];
    if (i < plane_size) return number_at<Number>(input, source);
    return static_cast<Number>((source % length >> (i / plane_size - 1) * Sort::digit_bits) % (1 << Sort::digit_bits));
  });
}

/// Every value on the way is kept, so their total is limited too, in proportion to the data that they come from.
void check_work(const Module& module, const std::set<NodeId>& needed) {
  constexpr int64_t steps_for_an_element = 256;
  int64_t allowed = 2 * Evaluator::max_elements;
  int64_t work = 0;
  for (const NodeId id : needed) {
    const Node& node = module.nodes[id];
    if (node.as<Constant>() != nullptr) {
      allowed += steps_for_an_element * node.type.elements();
      continue;
    }
    if (node.type.elements() > Evaluator::max_elements)
      throw InputError("a constant of {} is too large to work out while compiling", to_string(node.type));
    work += node.type.elements();
  }
  if (work > allowed)
    throw InputError("a constant is too large to work out while compiling: its steps have {} elements", work);
}

/// The first node, going back from `id`, that makes it unknown.
NodeId run_time_source(const Module& module, NodeId id) {
  while (true) {
    const Node& node = module.nodes[id];
    const auto unknown = std::ranges::find_if(node.inputs, [&](NodeId input) { return !module.nodes[input].known; });
    if (unknown == node.inputs.end()) return id;
    id = *unknown;
  }
}

}  // namespace

const HostTensor& Evaluator::value(NodeId id) {
  if (!module_.nodes[id].known) throw NotKnown(module_, run_time_source(module_, id));
  std::set<NodeId> needed;
  for (std::vector<NodeId> pending = {id}; !pending.empty();) {
    const NodeId next = pending.back();
    pending.pop_back();
    if (values_.contains(next) || !needed.insert(next).second) continue;
    pending.insert(pending.end(), module_.nodes[next].inputs.begin(), module_.nodes[next].inputs.end());
  }
  check_work(module_, needed);
  for (const NodeId next : needed) values_.emplace(next, compute(module_.nodes[next]));
  return values_.at(id);
}

HostTensor Evaluator::compute(const Node& node) const {
  if (const auto* constant = node.as<Constant>()) return constant->value;
  Inputs inputs;
  for (const NodeId input : node.inputs) inputs.push_back(values_.at(input));
  if (node.as<Surrogate>() != nullptr) return inputs[0];
  if (std::ranges::any_of(inputs, &HostTensor::is_absent))
    return HostTensor::absent(wide(node.type.type, node.type.shape));
  if (const auto* strided = node.as<Strided>()) return view(node, *strided, inputs[0]);
  if (const auto* concat = node.as<Concat>()) return concatenate(node, concat->axis, inputs);
  if (const auto* formula = node.as<Elementwise>()) return apply_formula(node, *formula, inputs);
  if (const auto* reduce = node.as<Reduce>()) {
    const ScalarOpInfo& info = info_of(reduce->op);
    return is_float(node.type.type) ? fold(node, info.on_floats.value(), inputs[0])
                                    : fold(node, info.on_integers.value(), inputs[0]);
  }
  if (const auto* sort = node.as<Sort>())
    return is_float(node.type.type) ? sort_rows<double>(node, *sort, inputs[0])
                                    : sort_rows<int64_t>(node, *sort, inputs[0]);
  return look_up(node, std::get<Gather>(node.op), inputs[0], inputs[1]);
}

}  // namespace ipusim::compiler
