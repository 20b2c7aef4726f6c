#include "compiler/ops/operator_table.hpp"

#include "compiler/ops/functions.hpp"
#include "compiler/ops/trigonometry.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

template <ScalarOp Op>
Tensor unary(Tensor x) {
  return apply(Op, {x});
}

template <ScalarOp Op>
Tensor binary(Operand a, Operand b) {
  return apply(Op, {a, b});
}

std::vector<OperatorRow> rows() {
  using enum Promotion;
  using S = const OperatorRow::Settings&;
  // clang-format off
  return {
    // Name, function, ONNX's name, ATen's names, PyTorch's promotion (by default `formula`), parameters.

    // Arithmetic.
    {"absolute", absolute, "Abs", "abs", none},
    {"negated", [](Tensor x) { return -x; }, "Neg", "neg", none},
    {"reciprocal", reciprocal, "Reciprocal", "reciprocal", to_float32},
    {"floor", unary<ScalarOp::floor>, "Floor", "floor", rounding},
    {"ceil", unary<ScalarOp::ceil>, "Ceil", "ceil", rounding},
    {"round", unary<ScalarOp::round>, "Round", ""},
    {"sign", sign, "Sign", ""},
    {"minimum", minimum, "", "minimum", arithmetic},
    {"maximum", maximum, "", "maximum", arithmetic},
    {"floored_quotient", floored_quotient, "", "floor_divide", arithmetic},
    {"floored_remainder", floored_remainder, "", "remainder", to_result},
    {"truncated_remainder", truncated_remainder, "", "fmod", to_result},

    // Comparisons.
    {"equal", equal, "Equal", "eq", comparison},
    {"not_equal", not_equal, "", "ne", comparison},
    {"less", less, "Less", "lt", comparison},
    {"less_equal", less_equal, "LessOrEqual", "le", comparison},
    {"greater", [](Operand a, Operand b) { return less(b, a); }, "Greater", "gt", comparison},
    {"greater_equal", [](Operand a, Operand b) { return less_equal(b, a); }, "GreaterOrEqual", "ge", comparison},
    {"is_nan", [](Tensor x) { return not_equal(x, x); }, "IsNaN", "isnan", none},

    // Truth values and bits.
    {"logical_not", logical_not, "Not", "logical_not", none},
    {"logical_and", logical_and, "And", "logical_and", to_result},
    {"logical_or", binary<ScalarOp::bit_or>, "Or", "logical_or", to_result},
    {"logical_xor", binary<ScalarOp::bit_xor>, "Xor", "logical_xor", to_result},
    {"bitwise_and", binary<ScalarOp::bit_and>, "BitwiseAnd", "bitwise_and", to_result},
    {"bitwise_or", binary<ScalarOp::bit_or>, "BitwiseOr", "bitwise_or", to_result},
    {"bitwise_xor", binary<ScalarOp::bit_xor>, "BitwiseXor", "bitwise_xor", to_result},
    {"shifted_left", shifted_left, "", "bitwise_left_shift __lshift__", arithmetic},
    {"shifted_right", shifted_right, "", "bitwise_right_shift __rshift__", arithmetic},

    // Roots, exponentials and logarithms.
    {"square_root", square_root, "Sqrt", "sqrt", to_float32},
    {"exponential", exponential, "Exp", "exp", to_float32},
    {"logarithm", logarithm, "Log", "log", to_float32},
    {"exp_minus_one", exp_minus_one, "Expm1", "expm1"},
    {"log_one_plus", log_one_plus, "Log1p", "log1p"},
    {"error_function", error_function, "Erf", "erf"},

    // Circular and hyperbolic functions.
    {"sine", sine, "Sin", "sin"},
    {"cosine", cosine, "Cos", "cos"},
    {"tangent", tangent, "Tan", "tan"},
    {"arc_sine", arc_sine, "Asin", "asin"},
    {"arc_cosine", arc_cosine, "Acos", "acos"},
    {"arc_tangent", arc_tangent, "Atan", "atan"},
    {"hyperbolic_sine", hyperbolic_sine, "Sinh", "sinh"},
    {"hyperbolic_cosine", hyperbolic_cosine, "Cosh", "cosh"},
    {"hyperbolic_tangent", hyperbolic_tangent, "Tanh", "tanh", to_result},
    {"area_sine", area_sine, "Asinh", "asinh"},
    {"area_cosine", area_cosine, "Acosh", "acosh"},
    {"area_tangent", area_tangent, "Atanh", "atanh"},

    // Activations.
    {"relu", relu, "Relu", "relu", none},
    {"sigmoid", sigmoid, "Sigmoid", "sigmoid", to_result},
    {"softplus", softplus, "Softplus", ""},
    {"mish", mish, "Mish", "mish"},
    {"swish", [](Tensor x, S s) { return swish(x, s.numbers[0]); }, "Swish", "silu", to_result, {{"alpha", 1}}},
    {"leaky_relu", [](Tensor x, S s) { return leaky_relu(x, s.numbers[0], s.definition); },
     "LeakyRelu", "leaky_relu", formula, {{"alpha", 0.01}}},
    {"elu", [](Tensor x, S s) { return elu(x, {s.numbers[0], s.numbers[1], s.numbers[2]}, s.definition); },
     "Elu", "elu", formula, {{"alpha", 1}, {"", 1}, {"", 1}}},
    {"selu", [](Tensor x, S s) { return elu(x, {s.numbers[0], s.numbers[1]}, s.definition); },
     "Selu", "", formula, {{"alpha", 1.6732631922}, {"gamma", 1.0507009874}}},
    {"celu", [](Tensor x, S s) { return celu(x, s.numbers[0], s.definition); },
     "Celu", "celu", formula, {{"alpha", 1}}},
    {"clamped_line", [](Tensor x, S s) { return clamped_line(x, s.numbers[0], s.numbers[1]); },
     "HardSigmoid", "", formula, {{"alpha", 0.2}, {"beta", 0.5}}},
    {"hard_sigmoid", [](Tensor x, S s) { return hard_sigmoid(x, s.definition); }, "", "hardsigmoid"},
    {"hard_swish", [](Tensor x, S s) { return hard_swish(x, s.definition); }, "HardSwish", "hardswish"},
  };
  // clang-format on
}

}  // namespace

size_t OperatorRow::arity() const {
  return std::holds_alternative<Binary>(function) || std::holds_alternative<Mixed>(function) ? 2 : 1;
}

Tensor OperatorRow::operator()(const Tensors& operands, const Settings& settings) const {
  if (operands.size() != arity() || settings.numbers.size() != parameters.size()) {
    throw InputError("{} takes {} tensors and {} numbers, not {} and {}", name, arity(), parameters.size(),
                     operands.size(), settings.numbers.size());
  }
  if (const auto* plain = std::get_if<Unary>(&function)) return (*plain)(operands[0]);
  if (const auto* configured = std::get_if<Configured>(&function)) return (*configured)(operands[0], settings);
  if (const auto* mixed = std::get_if<Mixed>(&function)) return (*mixed)(operands[0], operands[1]);
  return std::get<Binary>(function)(operands[0], operands[1]);
}

std::span<const OperatorRow> operator_table() {
  static const std::vector<OperatorRow> table = rows();
  return table;
}

}  // namespace ipusim::compiler
