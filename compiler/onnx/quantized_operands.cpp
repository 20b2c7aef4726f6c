#include "compiler/onnx/quantized_operands.hpp"

#include <algorithm>
#include <cmath>

#include "compiler/graph/node_queries.hpp"
#include "compiler/graph/strides.hpp"
#include "compiler/onnx/calibration.hpp"
#include "compiler/onnx/errors.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/ops/weight_codes.hpp"

namespace ipusim::compiler {
namespace {

/// For a view of a constant, the constant's axes that are the view's axes `summed`. There are none if the view cuts or
/// merges one of them.
Shape axes_in_constant(Tensor view, const Shape& summed) {
  const auto* place = view.node().as<Strided>();
  if (place == nullptr) return {};
  const Tensor source(view.graph(), view.node().inputs[0]);
  if (source.node().as<Constant>() == nullptr) return {};
  const Shape strides = row_major_strides(source.shape());
  Shape axes;
  for (const int64_t axis : summed) {
    if (view.shape()[axis] == 1) continue;
    size_t own = 0;
    while (own < source.rank() && (strides[own] != place->strides[axis] || source.shape()[own] != view.shape()[axis]))
      ++own;
    if (own == source.rank()) return {};
    axes.push_back(static_cast<int64_t>(own));
  }
  return axes;
}

/// Whether the model itself has `x` as codes and scales.
bool is_quantized_already(Tensor x) { return viewed_by(x).node().as<Dequantize>() != nullptr; }

HostTensor known_value(Tensor x) {
  const auto* constant = x.node().as<Constant>();
  return constant != nullptr ? constant->value : evaluate(x);
}

/// A table with infinities or huge values holds masks.
bool holds_masks(const HostTensor& table) {
  for (int64_t i = 0, count = table.is_absent() ? 0 : table.type().elements(); i < count; ++i) {
    if (!(std::abs(table.real(i)) < format_of(DataType::float16).largest())) return true;
  }
  return false;
}

}  // namespace

Tensor QuantizedOperands::weights(Tensor x, const ProductOperand& operand, DataType type) {
  if (is_quantized_already(x) || element_count(pick(x.shape(), operand.summed)) == 1) return {};
  if (operand.kind == ProductOperand::Kind::table && (is_float(stored_) || holds_masks(known_value(x)))) return {};

  // Quantising the constant behind a view lets tied weights, such as an embedding and its transpose, stay one tensor.
  const Shape own_axes = axes_in_constant(x, operand.summed);
  const Tensor source = own_axes.empty() ? x : Tensor(graph_, x.node().inputs[0]);
  const Quantized& parts = parts_of(source, own_axes.empty() ? operand.summed : own_axes);
  const Tensor values = slice(dequantized(parts, type), parts.axis, 0, source.shape()[parts.axis]);
  if (own_axes.empty()) return values;
  const Strided place = std::get<Strided>(x.node().op);
  return strided(values, x.shape(), place.offset, place.strides);
}

const Quantized& QuantizedOperands::parts_of(Tensor x, const Shape& summed) {
  const std::pair key(x.id(), is_float(stored_) ? Shape() : summed);
  if (const auto found = weights_.find(key); found != weights_.end()) return found->second;
  const std::string name = x.node().label;
  const WeightCodes made = at_place(fmt::format("weight '{}'", name), [&] {
    return is_float(stored_) ? fp8_codes(known_value(x)) : integer_codes(known_value(x), stored_, summed);
  });
  const Tensor scales = is_float(stored_) ? graph_.filled(made.scales.type(), made.scales.real(0))
                                          : graph_.constant(made.scales, name + "/scales");
  return weights_[key] = {.codes = graph_.constant(made.codes, name + "/codes"),
                          .scales = scales,
                          .axis = summed[0],
                          .group = made.group,
                          .packed = made.packed};
}

Tensor QuantizedOperands::activations(Tensor x, const ProductOperand& operand) {
  if (!is_float(stored_) || operand.kind != ProductOperand::Kind::factor || is_quantized_already(x)) return x;
  const std::string name = fmt::format("input {} of '{}'", operand.input, graph_.label());
  if (ranges_ == nullptr) {
    measure(x, name);
    return x;
  }
  const auto range = ranges_->find(name);
  if (range == ranges_->end())
    throw InputError("fp8 needs the range of input {}; calibrate the model on inputs first", operand.input);
  // The inputs did not reach this operand, or left it zero, so no scale is known to suit it.
  if (range->second == 0) return x;
  // Other inputs may give larger values. Leaving room costs only the lowest of the format's 18 binades.
  constexpr double headroom = 2;
  const Tensor scale = graph_.filled({DataType::float32, {}}, fp8_scale(headroom * range->second));
  return dequantized({.codes = saturated_cast(x, stored_, scale), .scales = scale}, x.dtype());
}

void QuantizedOperands::measure(Tensor x, const std::string& operand) {
  auto entry = measured_.find(operand);
  if (entry == measured_.end()) {
    const HostTensor zero = HostTensor::filled({x.dtype(), {}}, 0);
    entry = measured_.emplace(operand, graph_.variable(std::string(range_variable_prefix) + operand, zero)).first;
  }
  const Tensor largest = reshape(reduce(absolute(x), ScalarOp::max, all_axes(x.rank())), {});
  graph_.assign(entry->second, maximum(graph_.read(entry->second), largest));
}

}  // namespace ipusim::compiler
