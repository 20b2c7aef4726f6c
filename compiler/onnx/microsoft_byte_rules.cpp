// The operators from bytes to bytes that onnxruntime's static quantiser writes. An operand is three inputs in a row:
// its codes, its scale and its zero point.

#include "compiler/onnx/layer_parts.hpp"
#include "compiler/onnx/rules.hpp"
#include "compiler/ops/activations.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/byte_products.hpp"
#include "compiler/ops/functions.hpp"

namespace ipusim::compiler {
namespace {

Tensor real_scalar(const Call& call, size_t input) {
  if (call[input].elements() != 1)
    throw InputError("input {} must be one number, not {}", input, to_string(call[input].type()));
  return reshape(cast(call[input], DataType::float32), {});
}

/// The float32 values of the operand that starts at this input.
Tensor real_operand(const Call& call, size_t first) {
  if (call[first].dtype() != DataType::int8 && call[first].dtype() != DataType::uint8)
    throw InputError("input {} must hold int8 or uint8, not {}", first, name_of(call[first].dtype()));
  const Tensor codes = cast(call[first], DataType::float32);
  return (call.has(first + 2) ? codes - real_scalar(call, first + 2) : codes) * real_scalar(call, first + 1);
}

/// Quantises with the scale at this input, and the zero point after it.
Tensor byte_result(const Call& call, Tensor x, size_t scale) {
  const Tensor zero_point =
      call.has(scale + 1) ? reshape(call[scale + 1], {}) : call.graph().filled({call[0].dtype(), {}}, 0);
  return rounded_to_bytes(x / real_scalar(call, scale), zero_point);
}

/// The rule for an operator whose last two inputs are its result's scale, at `scale`, and zero point.
decltype(Rule::build) on_reals(size_t scale, Tensor (*function)(const Call&)) {
  return [=](const Call& call) {
    call.refuse_inputs_from(scale + 2);
    return byte_result(call, function(call), scale);
  };
}

Tensor byte_softmax(const Call& call) {
  const Tensor x = real_operand(call, 0);
  const size_t axis = checked_axis(call.integer("axis", -1), x.rank());
  return softmax(x, part_of(all_axes(x.rank()), axis, call.integer("opset") < 13 ? x.rank() : axis + 1));
}

Tensor byte_global_average(const Call& call) {
  const Tensor x = real_operand(call, 0);
  if (x.rank() < 3) throw InputError("{} has no spatial axes", to_string(x.shape()));
  const size_t first = call.flag("channels_last") ? 1 : 2;
  return mean(x, part_of(all_axes(x.rank()), first, first + x.rank() - 2));
}

Tensor byte_concat(const Call& call) {
  Tensors parts;
  for (size_t first = 2; first < call.input_count(); first += 3) parts.push_back(real_operand(call, first));
  if (parts.empty() || !call.has(1)) throw InputError("it needs a scale, a zero point and at least one operand");
  return byte_result(call, concat(parts, call.integer("axis")), 0);
}

Tensor byte_gemm(const Call& call) {
  call.refuse_inputs_from(9);
  const auto matrix = [&](size_t input, std::string_view flag) {
    return transpose(call.of_rank(input, 2), call.flag(flag) ? Shape{1, 0} : Shape{0, 1});
  };
  Tensor sums = byte_matmul({matrix(0, "transA"), reshape(call[2], {})},
                            {matrix(3, "transB"), call.has(5) ? lined_up(call[5], 1, 2) : Tensor()});
  if (call.has(6)) sums = sums + broadcast_to(call[6], sums.shape());
  const Tensor scales = real_scalar(call, 1) * lined_up(call.floats(4), 1, 2) * call.real("alpha", 1);
  const Tensor result = cast(sums, DataType::float32) * broadcast_to(scales, sums.shape());
  return call.has(7) || call.has(8) ? byte_result(call, result, 7) : result;
}

}  // namespace

std::vector<Rule> microsoft_byte_rules() {
  using C = const Call&;
  return {
      {"com.microsoft.QGemm", byte_gemm},
      {"com.microsoft.QLinearAdd", on_reals(6, [](C c) { return real_operand(c, 0) + real_operand(c, 3); })},
      {"com.microsoft.QLinearConcat", byte_concat},
      {"com.microsoft.QLinearGlobalAveragePool", on_reals(3, byte_global_average)},
      {"com.microsoft.QLinearLeakyRelu",
       on_reals(3, [](C c) { return leaky_relu(real_operand(c, 0), c.real("alpha", 0.01), Definition::onnx); })},
      {"com.microsoft.QLinearMul", on_reals(6, [](C c) { return real_operand(c, 0) * real_operand(c, 3); })},
      {"com.microsoft.QLinearSigmoid", on_reals(3, [](C c) { return sigmoid(real_operand(c, 0)); })},
      {"com.microsoft.QLinearSoftmax", on_reals(3, byte_softmax)},
      {"com.microsoft.QLinearWhere",
       on_reals(7, [](C c) { return select(c[0], real_operand(c, 1), real_operand(c, 4)); })},
  };
}

}  // namespace ipusim::compiler
