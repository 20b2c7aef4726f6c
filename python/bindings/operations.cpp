// The functions of compiler/graph/.

#include <fmt/format.h>

#include "compiler/graph/placement.hpp"
#include "compiler/ops/determinant.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/pooling.hpp"
#include "compiler/ops/random.hpp"
#include "compiler/ops/sorting.hpp"
#include "compiler/ops/trigonometry.hpp"
#include "compiler/ops/views.hpp"
#include "python/bindings/casters.hpp"

namespace ipusim::python {

using namespace compiler;

namespace {

void bind_arithmetic(nb::module_& module) {
  nb::enum_<ScalarOp> ops(module, "ScalarOp");
  for (uint8_t number = 0; number <= static_cast<uint8_t>(ScalarOp::shift_right); ++number) {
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
      .def("minimum", &minimum)
      .def("maximum", &maximum)
      .def("equal", &equal)
      .def("not_equal", &not_equal)
      .def("logical_not", &logical_not)
      .def("absolute", &absolute)
      .def("square_root", &square_root)
      .def("exponential", &exponential)
      .def("logarithm", &logarithm)
      .def("detach", &detach)
      .def("with_slope", &with_slope)
      .def("with_slopes", &with_slopes)
      .def("reduce", &reduce)
      .def("mean", &mean)
      .def("positions", &positions);
  module.def("error_function", &error_function)
      .def("sigmoid", &sigmoid)
      .def("softplus", &softplus)
      .def("gelu", &gelu)
      .def("sign", &sign)
      .def("sine", &sine)
      .def("cosine", &cosine)
      .def("power", &power)
      .def("truncated_remainder", &truncated_remainder)
      .def("floored_remainder", &floored_remainder)
      .def("floored_quotient", &floored_quotient)
      .def("shifted_left", &shifted_left)
      .def("shifted_right", &shifted_right)
      .def("exp_minus_one", &exp_minus_one)
      .def("hyperbolic_sine", &hyperbolic_sine)
      .def("hyperbolic_cosine", &hyperbolic_cosine)
      .def("softmax", &softmax)
      .def("log_softmax", &log_softmax)
      .def("arg_extreme", &arg_extreme)
      .def("cumulative_sum", &cumulative_sum)
      .def("determinant", &determinant);
  module.def("arc_tangent", &arc_tangent)
      .def("arc_sine", &arc_sine)
      .def("arc_cosine", &arc_cosine)
      .def("area_sine", &area_sine)
      .def("area_cosine", &area_cosine)
      .def("area_tangent", &area_tangent)
      .def("log_one_plus", &log_one_plus);
  module.def("standardize", [](Tensor x, const Shape& axes, double epsilon) {
    const Standardized result = standardize(x, axes, epsilon);
    return Tensors{result.value, result.mean, result.inverse_deviation};
  });
  module.def("random_uniform", &random_uniform)
      .def("random_normal", &random_normal)
      .def("random_bits", &random_bits)
      .def("bernoulli", &bernoulli);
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
  nb::class_<Pool>(module, "Pool")
      .def(nb::init<Shape, Shape, const WindowGeometry&, bool>())
      .def("fold", &Pool::fold)
      .def("locate", &Pool::locate)
      .def("pick", &Pool::pick);
}

}  // namespace

void bind_operations(nb::module_& module) {
  bind_arithmetic(module);
  bind_rearranging(module);
  bind_products(module);
}

}  // namespace ipusim::python
