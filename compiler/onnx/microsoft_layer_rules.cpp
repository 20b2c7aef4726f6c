// The norms, activations and products that onnxruntime's optimisers fuse.

#include <algorithm>

#include "compiler/onnx/layer_parts.hpp"
#include "compiler/onnx/rules.hpp"
#include "compiler/onnx/unrounded.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/norms.hpp"
#include "compiler/ops/operator_table.hpp"
#include "compiler/ops/products.hpp"
#include "compiler/ops/quantized.hpp"

namespace ipusim::compiler {
namespace {

/// The default of all these norms but SimplifiedLayerNormalization.
constexpr double fused_norm_epsilon = 1e-12;

Tensor row_of(const Call& call, size_t input, Tensor x) {
  return call.optional_list(input, extent_of(x, -1), x.dtype());
}

Tensor with_skip(const Call& call, size_t bias) {
  call.refuse_inputs_from(bias + 1);
  if (!is_float(call[0].dtype())) throw InputError("input 0 must hold floats, not {}", name_of(call[0].dtype()));
  if (!call.has(2)) throw InputError("input 2 is missing");
  const Tensor x = with_row_bias(call[0], optional_input(call, bias));
  const Tensor skip = broadcast_to(call[1], x.shape());
  if (x.dtype() != skip.dtype() || (!unrounded_product(x) && !unrounded_product(skip))) return x + skip;
  return cast(widened_product(x) + widened_product(skip), x.dtype());
}

Tensor inverse_root_mean_square(Tensor x, const Shape& axes, double epsilon) {
  const Tensor wide = widened(x);
  return 1 / square_root(mean(wide * wide, axes) + epsilon);
}

Tensors skip_layer_normalization(const Call& call) {
  const Tensor sum = with_skip(call, 4);
  const Standardized x = standardize(sum, {-1}, call.real("epsilon", fused_norm_epsilon));
  const Tensor gamma = row_of(call, 2, sum);
  return {call.has(3) ? multiply_add(x.value, gamma, row_of(call, 3, sum)) : x.value * gamma, x.mean,
          x.inverse_deviation, sum};
}

Tensors skip_rms_normalization(const Call& call) {
  const Tensor sum = with_skip(call, 3);
  const double epsilon = call.real("epsilon", fused_norm_epsilon);
  const Tensor inverse = inverse_root_mean_square(sum, {-1}, epsilon);
  return {rms_normalized(sum, {-1}, epsilon) * row_of(call, 2, sum), call.graph().filled(inverse.type(), 0), inverse,
          sum};
}

Tensors simplified_normalization(const Call& call) {
  call.refuse_inputs_from(2);
  const Tensor result = find_rule("RMSNormalization")->build(call).values[0].tensor();
  const Shape axes = part_of(all_axes(result.rank()), checked_axis(call.integer("axis", -1), result.rank()));
  return {result, inverse_root_mean_square(call[0], axes, call.real("epsilon", 1e-5))};
}

/// The embedding layer of BERT. `values` gives the floats of inputs 2 to 6, which are the three tables, gamma and beta.
Tensors embedded_and_normalized(const Call& call, const std::function<Tensor(size_t)>& values, Tensor position_ids) {
  const Shape& shape = call.of_rank(0, 2).shape();
  const auto table = [&](size_t input) {
    const Tensor rows = values(input);
    if (!is_float(rows.dtype()) || rows.rank() != 2 || rows.shape()[1] != extent_of(call[2], -1))
      throw InputError("input {} is {}, and no table of this model's rows", input, to_string(rows.type()));
    return rows;
  };
  const auto rows_at = [&](size_t input, Tensor ids) {
    if (ids.rank() != 2 || ids.shape()[1] != shape[1] || (ids.shape()[0] != 1 && ids.shape()[0] != shape[0]))
      throw InputError("ids of {} do not fit tokens of {}", to_string(ids.shape()), to_string(shape));
    return gather(table(input), ids, 0, {.wraps = false});
  };
  const Tensor words = rows_at(2, call[0]);
  Tensor sum = widened(words) + widened(rows_at(3, position_ids ? position_ids : positions(call.graph(), shape, 1)));
  if (call.has(1) || call.has(4)) sum = sum + widened(rows_at(4, call[1]));
  sum = cast(sum, words.dtype());
  const auto row = [&](size_t input) { return cast(reshape(values(input), {sum.shape()[2]}), sum.dtype()); };
  const Tensor result =
      multiply_add(standardize(sum, {-1}, call.real("epsilon", fused_norm_epsilon)).value, row(5), row(6));
  const Tensor counted = call.has(7) ? cast(equal(broadcast_to(call[7], shape), 1), DataType::int32)
                                     : call.graph().filled({DataType::int32, shape}, 0);
  return {result, flatten(reduce(counted, ScalarOp::add, {1})), sum};
}

Tensors embed_layer_normalization(const Call& call) {
  call.refuse_inputs_from(9);
  // It only tells shape inference whether the second output is there.
  call.ignore({"mask_index_type"});
  return embedded_and_normalized(
      call, [&](size_t input) { return call[input]; }, optional_input(call, 8));
}

Tensors quantized_embed_layer_normalization(const Call& call) {
  call.refuse_inputs_from(18);
  constexpr size_t to_scale = 6;
  constexpr size_t to_zero_point = 11;
  const auto values = [&](size_t input) {
    return dequantized({call[input], reshape(call[input + to_scale], {}), reshape(call[input + to_zero_point], {})},
                       call[input + to_scale].dtype());
  };
  return embedded_and_normalized(call, values, {});
}

/// Input 0, plus the bias in input 1 if there is one.
Tensor biased_input(const Call& call) {
  call.refuse_inputs_from(2);
  return with_row_bias(call[0], optional_input(call, 1));
}

Tensor only_input(const Call& call) {
  call.refuse_inputs_from(1);
  return call[0];
}

Tensor fused_matmul(const Call& call) {
  call.refuse_inputs_from(2);
  const auto operand = [&](size_t input, std::string_view batch, std::string_view matrix) {
    Tensor x = call[input];
    if (!is_float(x.dtype())) throw InputError("input {} must hold floats, not {}", input, name_of(x.dtype()));
    if (call.flag(batch)) x = move_axis(x, 0, -2);
    return call.flag(matrix) && x.rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  const Tensor sums = matmul_sums(operand(0, "transBatchA", "transA"), operand(1, "transBatchB", "transB"));
  const double alpha = call.real("alpha", 1);
  return cast(alpha == 1 ? sums : sums * alpha, call[0].dtype());
}

/// Applies the operator that the attribute `activation` names. `given` has its first parameters, in order.
Tensor activated(const Call& call, Tensor x, std::vector<double> given) {
  if (!call.has("activation")) return x;
  const std::string_view name = call.text("activation");
  if (name == "Clip" && given.size() == 2) return clamp(x, given[0], given[1]);
  const auto rows = operator_table();
  const auto row = std::ranges::find(rows, name, &OperatorRow::onnx);
  if (name.empty() || row == rows.end() || row->arity() != 1)
    throw InputError("the activation '{}' is not supported", name);
  OperatorRow::Settings settings{.definition = Definition::onnx};
  size_t used = 0;
  for (const auto& [attribute, fallback] : row->parameters) {
    const bool listed = !attribute.empty() && used < given.size();
    settings.numbers.push_back(listed ? given[used++] : fallback);
  }
  if (used != given.size()) throw InputError("the activation '{}' does not take {} parameters", name, given.size());
  return (*row)({x}, settings);
}

Tensor fused_gemm(const Call& call) {
  call.refuse_inputs_from(3);
  std::vector<double> given;
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (!call.has(name)) continue;
    if (given.empty() && name != std::string_view("activation_alpha"))
      throw InputError("the attribute '{}' needs 'activation_alpha'", name);
    given.push_back(call.real(name));
  }
  return activated(call, find_rule("Gemm")->build(call).values[0].tensor(), std::move(given));
}

Tensor fused_convolution(const Call& call) {
  call.refuse_inputs_from(4);
  const Tensor x = find_rule("Conv")->build(call).values[0].tensor();
  return activated(call, call.has(3) ? x + broadcast_to(call[3], x.shape()) : x, call.reals("activation_params"));
}

Tensor matmul_with_gelu(const Call& call) {
  call.refuse_inputs_from(3);
  return approximate_gelu(with_row_bias(matmul(call[0], call[1]), optional_input(call, 2)), Definition::onnx);
}

}  // namespace

std::vector<Rule> microsoft_layer_rules() {
  using C = const Call&;
  return {
      {"SimplifiedLayerNormalization", simplified_normalization},
      {"com.microsoft.BiasGelu", [](C c) { return gelu(biased_input(c)); }},
      {"com.microsoft.EmbedLayerNormalization", embed_layer_normalization},
      {"com.microsoft.FastGelu", [](C c) { return approximate_gelu(biased_input(c), Definition::onnx); }},
      {"com.microsoft.FusedConv", fused_convolution},
      {"com.microsoft.FusedGemm", fused_gemm},
      {"com.microsoft.FusedMatMul", fused_matmul},
      {"com.microsoft.Gelu", [](C c) { return gelu(only_input(c)); }},
      {"com.microsoft.GemmFastGelu", matmul_with_gelu},
      {"com.microsoft.QEmbedLayerNormalization", quantized_embed_layer_normalization},
      {"com.microsoft.QuickGelu", [](C c) { return swish(only_input(c), c.real("alpha", 1.702)); }},
      {"com.microsoft.SkipLayerNormalization", skip_layer_normalization},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_rms_normalization},
  };
}

}  // namespace ipusim::compiler
