// Matrix products and convolutions.

#include "compiler/graph/determinant.hpp"
#include "compiler/graph/einsum.hpp"
#include "compiler/graph/indexing.hpp"
#include "compiler/graph/math.hpp"
#include "compiler/graph/products.hpp"
#include "compiler/graph/views.hpp"
#include "compiler/onnx/rules.hpp"
#include "compiler/onnx/window.hpp"
#include "spec/error.hpp"

namespace ipusim::compiler {
namespace {

Tensor gemm(const Call& call) {
  call.ignore({"broadcast"});
  const auto operand = [&](size_t input, std::string_view flag) {
    return transpose(call[input], call.flag(flag) ? Shape{1, 0} : Shape{0, 1});
  };
  const auto scaled = [](Tensor x, double factor) {
    return factor == 1 ? x : cast(cast(x, DataType::float32) * factor, x.dtype());
  };
  const Tensor product = scaled(matmul(operand(0, "transA"), operand(1, "transB")), call.real("alpha", 1));
  const double beta = call.real("beta", 1);
  return call.has(2) && beta != 0 ? product + broadcast_to(scaled(call[2], beta), product.shape()) : product;
}

Tensor with_bias(const Call& call, Tensor x) {
  return call.has(2) ? x + reshape(call[2], joined({{x.shape()[1]}, Shape(x.rank() - 2, 1)})) : x;
}

Tensor convolve(const Call& call) {
  return with_bias(call,
                   convolution(call[0], call[1], Window(call, space_of(call[1])).sliding(), call.integer("group", 1)));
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
  return with_bias(call, transposed_convolution(call[0], call[1], window, call.integer("group", 1)));
}

Tensor grouped_matmul(const Call& call) {
  const Tensor groups = call.of_rank(2, 2);
  const Tensor weights = call.flag("transB") ? move_axis(call.of_rank(1, 3), 1, 2) : call.of_rank(1, 3);
  // Every group takes every row, since which rows are its own is known only at run time.
  Tensor all = move_axis(matmul(call.of_rank(0, 2), weights), 0, 1);
  if (call.has(3)) all = all + broadcast_to(call[3], all.shape());
  return gather_points(all, unsqueeze(groups, {-1}), 1);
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
