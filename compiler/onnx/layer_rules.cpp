// Matrix products and convolutions.

#include <cmath>

#include "compiler/onnx/rules.hpp"
#include "compiler/onnx/window.hpp"
#include "compiler/ops/determinant.hpp"
#include "compiler/ops/einsum.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/ops/products.hpp"
#include "compiler/ops/views.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

/// An input to add to the sums of a product, which for floats are float32.
Tensor bias_of(const Call& call, size_t input) {
  const Tensor bias = call[input];
  if (bias.dtype() != call[0].dtype())
    throw InputError("input {} must hold {}, not {}", input, name_of(call[0].dtype()), name_of(bias.dtype()));
  return is_float(bias.dtype()) ? widened(bias) : bias;
}

/// Sums of narrow floats are rounded once, after their scale and bias.
Tensor rounded(const Call& call, Tensor sums) { return is_float(sums.dtype()) ? cast(sums, call[0].dtype()) : sums; }

Tensor gemm(const Call& call) {
  call.ignore({"broadcast"});
  const auto operand = [&](size_t input, std::string_view flag) {
    return transpose(call[input], call.flag(flag) ? Shape{1, 0} : Shape{0, 1});
  };
  const auto scaled = [](Tensor x, double factor) {
    if (factor == 1) return x;
    if (is_float(x.dtype()) || factor == std::floor(factor)) return x * factor;
    return cast(cast(x, DataType::float32) * factor, x.meant_dtype());
  };
  Tensor sums = scaled(matmul_sums(operand(0, "transA"), operand(1, "transB")), call.real("alpha", 1));
  if (const double beta = call.real("beta", 1); call.has(2) && beta != 0)
    sums = sums + broadcast_to(scaled(bias_of(call, 2), beta), sums.shape());
  return rounded(call, sums);
}

Tensor with_bias(const Call& call, Tensor sums) {
  if (call.has(2)) sums = sums + reshape(bias_of(call, 2), joined({{sums.shape()[1]}, Shape(sums.rank() - 2, 1)}));
  return rounded(call, sums);
}

Tensor convolve(const Call& call) {
  return with_bias(
      call, convolution_sums(call[0], call[1], Window(call, space_of(call[1])).sliding(), call.integer("group", 1)));
}

Tensor convolve_transposed(const Call& call) {
  Window window(call, space_of(call[1]));
  const size_t axes = window.space.size();
  const Shape extra = per_axis(call, "output_padding", axes, Shape(axes, 0));
  for (size_t i = 0; i < axes; ++i) {
    const int64_t full = (window.space[i] - 1) * window.strides[i] + window.span(i) + extra[i];
    if (call.has("output_shape")) {
      window.share_padding(i, full - per_axis(call, "output_shape", axes, {})[i]);
      // An output beyond the last window grows at its end.
      if (window.before[i] + window.after[i] < 0) window.after[i] += std::exchange(window.before[i], 0);
    } else if (window.same()) {
      window.share_padding(i, full - window.space[i] * window.strides[i]);
    }
    window.after[i] -= extra[i];
  }
  return with_bias(call, transposed_convolution_sums(call[0], call[1], window, call.integer("group", 1)));
}

Tensor grouped_matmul(const Call& call) {
  const Tensor groups = call.of_rank(2, 2);
  const Tensor weights = call.flag("transB") ? move_axis(call.of_rank(1, 3), 1, 2) : call.of_rank(1, 3);
  // Every group takes every row, since which rows are its own is known only at run time.
  Tensor all = move_axis(matmul_sums(call.of_rank(0, 2), weights), 0, 1);
  if (call.has(3)) all = all + broadcast_to(bias_of(call, 3), all.shape());
  return gather_points(rounded(call, all), unsqueeze(groups, {-1}), 1);
}

}  // namespace

std::vector<Rule> layer_rules() {
  return {
      {"Conv", convolve},
      {"ConvTranspose", convolve_transposed},
      {"Det", [](const Call& call) { return determinant(call[0]); }},
      {"Einsum", [](const Call& call) { return einsum(call.text("equation"), call.inputs()); }},
      {"Gemm", gemm},
      {"GroupedMatMul", grouped_matmul},
      {"MatMul", [](const Call& call) { return matmul(call[0], call[1]); }},
  };
}

}  // namespace ipusim::compiler
