// The functions of compiler/ops/.

#include <fmt/format.h>
#include <nanobind/stl/tuple.h>

#include "compiler/graph/placement.hpp"
#include "compiler/ops/attention.hpp"
#include "compiler/ops/byte_products.hpp"
#include "compiler/ops/determinant.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/norms.hpp"
#include "compiler/ops/operator_table.hpp"
#include "compiler/ops/pooling.hpp"
#include "compiler/ops/quantized.hpp"
#include "compiler/ops/random.hpp"
#include "compiler/ops/scans.hpp"
#include "compiler/ops/sorting.hpp"
#include "compiler/ops/views.hpp"
#include "compiler/ops/weight_codes.hpp"
#include "python/bindings/casters.hpp"

namespace ipusim::python {

using namespace compiler;

namespace {

void bind_arithmetic(nb::module_& module) {
  nb::enum_<ScalarOp> ops(module, "ScalarOp");
  for (uint8_t number = 0; number <= static_cast<uint8_t>(ScalarOp::logistic); ++number) {
    const ScalarOp op{number};
    const bool is_keyword = op == ScalarOp::bit_and || op == ScalarOp::bit_or || op == ScalarOp::bit_xor;
    ops.value(fmt::format("{}{}", is_keyword ? "bit_" : "", info_of(op).name).c_str(), op);
  }
  module.def("apply", [](ScalarOp op, Operand x) { return apply(op, {x}); });
  module.def("apply", [](ScalarOp op, Operand a, Operand b) { return apply(op, {a, b}); });
  // The PyTorch front end's types are narrowed, so int32 may stand for either. Only `wrap_to_int32` tells them apart.
  module.def("cast", [](Tensor x, DataType type) { return type == x.dtype() ? x : cast(x, type); });
  module.def("wrap_to_int32", [](Tensor x) {
    const Directed wrapping = with_integers(x.graph(), DataType::int32);
    return cast(x, DataType::int32);
  });
  module.def("select", &compiler::select)
      .def("detach", &detach)
      .def("with_slope", &with_slope)
      .def("with_slopes", &with_slopes)
      .def("positions", &positions)
      .def("power", &power)
      .def("log_add_exp", &log_add_exp, "a"_a, "b"_a, "log_of_base"_a = 1)
      .def("gelu", &gelu)
      .def("approximate_gelu", [](Tensor x) { return approximate_gelu(x, Definition::pytorch); });
  module.def("random_uniform", &random_uniform)
      .def("random_normal", &random_normal)
      .def("random_bits", &random_bits)
      .def("bernoulli", &bernoulli);
}

/// Binds each row's function under its name, and the rows themselves for the PyTorch rules.
void bind_operator_table(nb::module_& module) {
  nb::enum_<Promotion>(module, "Promotion")
      .value("none", Promotion::none)
      .value("to_result", Promotion::to_result)
      .value("arithmetic", Promotion::arithmetic)
      .value("comparison", Promotion::comparison)
      .value("rounding", Promotion::rounding)
      .value("to_float32", Promotion::to_float32)
      .value("formula", Promotion::formula);
  nb::class_<OperatorRow>(module, "OperatorRow")
      .def_ro("name", &OperatorRow::name)
      .def_ro("onnx", &OperatorRow::onnx)
      .def_ro("aten", &OperatorRow::aten)
      .def_ro("promotion", &OperatorRow::promotion)
      .def_prop_ro("arity", &OperatorRow::arity)
      .def_prop_ro("parameters",
                   [](const OperatorRow& row) {
                     std::vector<std::pair<std::string_view, double>> all;
                     for (const auto& [attribute, fallback] : row.parameters) all.emplace_back(attribute, fallback);
                     return all;
                   })
      .def("__call__", [](const OperatorRow& row, const Tensors& operands, const std::vector<double>& numbers) {
        return row(operands, {numbers, Definition::pytorch});
      });
  module.def("operator_table", [] { return std::vector(operator_table().begin(), operator_table().end()); });
  for (const OperatorRow& row : operator_table()) {
    const auto bind = [&]<typename Function>(Function function) {
      if constexpr (!std::is_same_v<Function, OperatorRow::Configured>)
        module.def(std::string(row.name).c_str(), function);
    };
    std::visit(bind, row.function);
  }
}

void bind_reductions(nb::module_& module) {
  module.def("reduce", &reduce)
      .def("mean", &mean)
      .def("arg_extreme", &arg_extreme)
      .def("sum_of_magnitudes", &sum_of_magnitudes)
      .def("euclidean_norm", &euclidean_norm)
      .def("p_norm", &p_norm)
      .def("log_sum_exp", &log_sum_exp)
      .def("softmax", &softmax)
      .def("log_softmax", &log_softmax)
      .def("softmax_as",
           [](Tensor x, int64_t axis, DataType type, bool masks_rows) {
             return softmax_as(x, {axis}, type, masks_rows ? MaskedRows::zero : MaskedRows::nan);
           })
      .def("determinant", &determinant);
  module.def("running_totals", &running_totals, "values"_a, "axis"_a, "combine"_a, "identity"_a = nb::none())
      .def("running_total", &running_total, "x"_a, "axis"_a, "combine"_a, "identity"_a = nb::none())
      .def("cumulative_sum", &cumulative_sum);
  module.def(
      "batch_normalized",
      [](Tensor x, Tensor centre, Tensor variance, std::optional<Tensor> weight, std::optional<Tensor> bias,
         double epsilon) {
        return batch_normalized(x, {centre, variance, weight.value_or(Tensor()), bias.value_or(Tensor())}, epsilon);
      },
      "x"_a, "mean"_a, "variance"_a, "weight"_a.none(), "bias"_a.none(), "epsilon"_a);
  module.def("standardize", [](Tensor x, const Shape& axes, double epsilon) {
    const Standardized result = standardize(x, axes, epsilon);
    return Tensors{result.value, result.mean, result.inverse_deviation};
  });
}

void bind_rearranging(nb::module_& module) {
  module.def("strided", &strided)
      .def("reshape", &reshape)
      .def("transpose", &transpose)
      .def("move_axis", &move_axis)
      .def("broadcast_to", &broadcast_to)
      .def("unsqueeze", &unsqueeze)
      .def("squeeze", &squeeze)
      .def("slice_of", &slice)
      .def("replace_slice", &replace_slice)
      .def("concat", &concat)
      .def("pad", &pad)
      .def("windows", &windows)
      .def("numbered", &numbered);
  module.def("gather", [](Tensor x, Tensor indices, int64_t axis, bool wraps) {
    return gather(x, indices, axis, {.wraps = wraps});
  });
  module.def("gather_elements", &gather_elements)
      .def("gather_points", &gather_points)
      .def("scatter", &scatter)
      .def("scatter_elements", &scatter_elements)
      .def("scatter_points", &scatter_points);
  module.def("top_k", [](Tensor x, int64_t k, int64_t axis, bool greatest) {
    const Ranked ranked = top_k(x, k, axis, greatest);
    return std::pair(ranked.values, ranked.indices);
  });
}

void bind_products(nb::module_& module) {
  nb::class_<WindowGeometry>(module, "WindowGeometry")
      .def(nb::init<Shape, Shape, Shape, Shape>(), "strides"_a, "dilations"_a, "before"_a, "after"_a);
  module.def("matmul", nb::overload_cast<Tensor, Tensor, DataType>(&matmul))
      .def("matmul_sums", &matmul_sums)
      .def("convolution", &convolution)
      .def("convolution_sums", &convolution_sums)
      .def("transposed_convolution_sums", &transposed_convolution_sums)
      .def("transposed_convolution", &transposed_convolution);
  module.def(
      "dot_product_attention",
      [](Tensor queries, Tensor keys, Tensor values, double scale, std::optional<Tensor> mask, bool causal) {
        return dot_product_attention(queries, keys, values, scale, mask.value_or(Tensor()), causal);
      },
      "queries"_a, "keys"_a, "values"_a, "scale"_a, "mask"_a.none(), "causal"_a);
  nb::class_<Pool>(module, "Pool")
      .def(nb::init<Shape, Shape, const WindowGeometry&, bool>())
      .def("fold", &Pool::fold)
      .def("average", &Pool::average)
      .def("locate", &Pool::locate)
      .def("pick", &Pool::pick);
}

void bind_quantized(nb::module_& module) {
  module.def(
      "dequantized",
      [](Tensor codes, std::optional<Tensor> scales, DataType type, int64_t axis, int64_t group, bool packed,
         std::optional<Tensor> zero_points) {
        return dequantized({codes, scales.value_or(Tensor()), zero_points.value_or(Tensor()), axis, group, packed},
                           type);
      },
      "codes"_a, "scales"_a.none(), "dtype"_a, "axis"_a = 0, "group"_a = 0, "packed"_a = false,
      "zero_points"_a = nb::none());
  module.def("saturated_cast", [](Tensor x, DataType type) { return saturated_cast(x, type); });
  module.def("byte_matmul", [](Tensor a, Tensor b) { return byte_matmul({a}, {b}); });
  module.def("integer_codes", [](const HostTensor& weights, DataType type, const Shape& summed) {
    const WeightCodes made = integer_codes(weights, type, summed);
    return std::tuple(made.codes, made.scales, made.group, made.packed);
  });
}

}  // namespace

void bind_operations(nb::module_& module) {
  bind_arithmetic(module);
  bind_operator_table(module);
  bind_reductions(module);
  bind_rearranging(module);
  bind_products(module);
  bind_quantized(module);
}

}  // namespace ipusim::python
