#include <cmath>
#include <numbers>

#include "compiler/onnx/rules.hpp"
#include "compiler/onnx/unrounded.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/ops/trigonometry.hpp"
#include "compiler/ops/views.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

using Build = decltype(Rule::build);

/// A formula in one float, whose intermediate values are float32.
Build formula(Tensor (*function)(Tensor, const Call&)) {
  return [function](const Call& call) {
    if (!is_float(call[0].dtype())) throw InputError("the input must hold floats, not {}", name_of(call[0].dtype()));
    return in_single_precision(call[0], [&](Tensor x) { return function(x, call); });
  };
}

Build unary(Tensor (*function)(Tensor)) {
  return [function](const Call& call) { return function(call[0]); };
}

Build unary(ScalarOp op) {
  return [op](const Call& call) { return apply(op, {call[0]}); };
}

/// Before opset 7, an attribute says at which axis of the first operand the second one starts.
Tensor second_operand(const Call& call) {
  const bool broadcasts = call.flag("broadcast");
  if (!call.has("axis") || !broadcasts) return call[1];
  const size_t end = checked_axis(call.integer("axis"), call[0].rank()) + call[1].rank();
  return reshape(call[1], joined({call[1].shape(), Shape(call[0].rank() - std::min(end, call[0].rank()), 1)}));
}

Build binary(ScalarOp op) {
  return [op](const Call& call) { return apply(op, {call[0], second_operand(call)}); };
}

/// An operator that may be the scale or the bias of a product.
Build arithmetic(ScalarOp op) {
  return [op](const Call& call) {
    const Tensor a = call[0];
    const Tensor b = second_operand(call);
    if (a.dtype() != b.dtype() || (!unrounded_product(a) && !unrounded_product(b))) return apply(op, {a, b});
    return cast(apply(op, {widened_product(a), widened_product(b)}), a.dtype());
  };
}

Build reversed(ScalarOp op) {
  return [op](const Call& call) { return apply(op, {second_operand(call), call[0]}); };
}

/// Folds all the inputs, and divides by `divisor`.
Tensor fold_inputs(const Call& call, ScalarOp op, size_t divisor = 1) {
  const bool halves = call[0].dtype() == DataType::float16;
  const auto input = [&](size_t i) {
    return halves && call[i].dtype() == DataType::float16 ? widened_product(call[i]) : call[i];
  };
  Tensor result = input(0);
  for (size_t i = 1; i < call.input_count(); ++i) result = apply(op, {result, input(i)});
  if (divisor != 1) result = result / static_cast<double>(divisor);
  return halves ? cast(result, DataType::float16) : result;
}

Build variadic(ScalarOp op) {
  return [op](const Call& call) { return fold_inputs(call, op); };
}

Tensor hyperbolic_tangent(Tensor x) { return apply(ScalarOp::tanh, {x}); }

Tensor exponential_linear(Tensor x, double alpha) {
  return select(less(x, 0), alpha * exp_minus_one(minimum(x, 0)), x);
}

Tensor hard_sigmoid(Tensor x, double alpha, double beta) { return clamp(multiply_add(x, alpha, beta), 0, 1); }

Tensor gelu_rule(Tensor x, const Call& call) {
  if (call.choice("approximate", {"none", "tanh"}) == "none") return gelu(x);
  const double scale = std::sqrt(2 / std::numbers::pi);
  return x * multiply_add(hyperbolic_tangent(x * multiply_add(x * x, 0.044715 * scale, scale)), 0.5, 0.5);
}

Tensor clip(const Call& call) {
  Tensor x = call[0];
  if (call.has(1) || call.has("min")) x = maximum(x, call.has(1) ? Operand(call[1]) : call.real("min"));
  if (call.has(2) || call.has("max")) x = minimum(x, call.has(2) ? Operand(call[2]) : call.real("max"));
  return x;
}

Tensor modulo(const Call& call) {
  return (call.flag("fmod") ? truncated_remainder : floored_remainder)(call[0], call[1]);
}

Tensor raised(const Call& call) {
  const Tensor base = call[0];
  const Tensor exponent = second_operand(call);
  const Tensor result = power(base, exponent);
  // That is a square root for an exponent of 0.5, which differs from C's `pow` at minus infinity.
  const bool is_root = is_float(base.dtype()) && exponent.node().known && exponent.elements() == 1 &&
                       call.known(exponent).real(0) == 0.5;
  return is_root ? select(equal(base, -HUGE_VAL), HUGE_VAL, result) : result;
}

Tensor is_infinite(const Call& call) {
  // Nothing equals a NaN, which so stands for a sign that is not wanted.
  const auto is = [&](std::string_view flag, double infinity) {
    return equal(call[0], call.flag(flag, true) ? infinity : std::nan(""));
  };
  return apply(ScalarOp::bit_or, {is("detect_positive", HUGE_VAL), is("detect_negative", -HUGE_VAL)});
}

Tensor parametric_relu(const Call& call) {
  const Tensor x = call[0];
  Tensor slope = call[1];
  // Before opset 7 there is a slope for each channel.
  if (call.opset() < 7 && slope.rank() == 1 && x.rank() > 2)
    slope = reshape(slope, joined({slope.shape(), Shape(x.rank() - 2, 1)}));
  // An integer product that is not used must not overflow.
  return select(less(x, 0), slope * (is_float(x.dtype()) ? x : minimum(x, 0)), x);
}

Tensor convert(const Call& call, DataType type) {
  // These concern 8-bit floats only.
  call.ignore({"saturate", "round_mode"});
  return cast(call[0], type);
}

Tensor shift_bits(const Call& call) {
  call.text("direction");
  return (call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? shifted_left : shifted_right)(call[0], call[1]);
}

Tensor swish(Tensor x, const Call& call) { return x * sigmoid(x * call.real("alpha", 1)); }

Tensor gated_by(Tensor gate, const Call& call) { return gate * broadcast_to(call.floats(1), gate.shape()); }

}  // namespace

std::vector<Rule> elementwise_rules() {
  using C = const Call&;
  return {
      {"Abs", unary(absolute)},
      {"Acos", unary(arc_cosine)},
      {"Acosh", unary(area_cosine)},
      {"Add", arithmetic(ScalarOp::add)},
      {"And", binary(ScalarOp::bit_and)},
      {"Asin", unary(arc_sine)},
      {"Asinh", unary(area_sine)},
      {"Atan", unary(arc_tangent)},
      {"Atanh", unary(area_tangent)},
      {"BitShift", shift_bits},
      {"BitwiseAnd", binary(ScalarOp::bit_and)},
      {"BitwiseNot",
       [](C c) {
         return apply(ScalarOp::bit_xor, {c[0], c[0].dtype() == DataType::uint8 ? 255.0 : -1.0});
       }},
      {"BitwiseOr", binary(ScalarOp::bit_or)},
      {"BitwiseXor", binary(ScalarOp::bit_xor)},
      {"Cast", [](C c) { return convert(c, onnx_data_type(c.integer("to"))); }},
      {"CastLike", [](C c) { return convert(c, c[1].meant_dtype()); }},
      {"Ceil", unary(ScalarOp::ceil)},
      {"Celu", formula([](Tensor x, C c) {
         return c.real("alpha", 1) * exp_minus_one(minimum(x, 0) / c.real("alpha", 1)) + maximum(x, 0);
       })},
      {"Clip", clip},
      {"Cos", unary(cosine)},
      {"Cosh", unary(hyperbolic_cosine)},
      {"Div", arithmetic(ScalarOp::div)},
      {"Elu", formula([](Tensor x, C c) { return exponential_linear(x, c.real("alpha", 1)); })},
      {"Equal", binary(ScalarOp::equal)},
      {"Erf", unary(error_function)},
      {"Exp", unary(exponential)},
      {"Expm1", unary(exp_minus_one)},
      {"Floor", unary(ScalarOp::floor)},
      {"GeGLU", formula([](Tensor x, C c) { return gated_by(gelu_rule(x, c), c); })},
      {"Gelu", formula(gelu_rule)},
      {"Greater", reversed(ScalarOp::less)},
      {"GreaterOrEqual", reversed(ScalarOp::less_equal)},
      {"HardSigmoid",
       formula([](Tensor x, C c) { return hard_sigmoid(x, c.real("alpha", 0.2), c.real("beta", 0.5)); })},
      {"HardSwish", formula([](Tensor x, C) { return x * hard_sigmoid(x, 1. / 6, 0.5); })},
      {"Identity", [](C c) { return c.value(0); }},
      {"IsInf", is_infinite},
      {"IsNaN", [](C c) { return not_equal(c[0], c[0]); }},
      {"LeakyRelu", formula([](Tensor x, C c) { return select(less(x, 0), x * c.real("alpha", 0.01), x); })},
      {"Less", binary(ScalarOp::less)},
      {"LessOrEqual", binary(ScalarOp::less_equal)},
      {"Log", unary(logarithm)},
      {"Log1p", unary(log_one_plus)},
      {"Max", variadic(ScalarOp::max)},
      {"Mean", [](C c) { return fold_inputs(c, ScalarOp::add, c.input_count()); }},
      {"Min", variadic(ScalarOp::min)},
      {"Mish", formula([](Tensor x, C) { return x * hyperbolic_tangent(softplus(x)); })},
      {"Mod", modulo},
      {"Mul", arithmetic(ScalarOp::mul)},
      {"Neg", [](C c) { return -c[0]; }},
      {"Not", unary(logical_not)},
      {"Or", binary(ScalarOp::bit_or)},
      {"PRelu", parametric_relu},
      {"Pow", raised},
      {"Reciprocal", formula([](Tensor x, C) { return 1 / x; })},
      {"Relu", [](C c) { return maximum(c[0], 0); }},
      {"Round", unary(ScalarOp::round)},
      {"Selu", formula([](Tensor x, C c) {
         return c.real("gamma", 1.0507009874) * exponential_linear(x, c.real("alpha", 1.6732631922));
       })},
      {"Shrink", formula([](Tensor x, C c) {
         return select(less(c.real("lambd", 0.5), absolute(x)), x - sign(x) * c.real("bias", 0), 0);
       })},
      {"Sigmoid", unary(sigmoid)},
      {"Sign", unary(sign)},
      {"Sin", unary(sine)},
      {"Sinh", unary(hyperbolic_sine)},
      {"Softplus", unary(softplus)},
      {"Softsign", formula([](Tensor x, C) { return x / (1 + absolute(x)); })},
      {"Sqrt", unary(square_root)},
      {"Sub", arithmetic(ScalarOp::sub)},
      {"Sum", variadic(ScalarOp::add)},
      {"SwiGLU", formula([](Tensor x, C c) { return gated_by(swish(x, c), c); })},
      {"Swish", formula(swish)},
      {"Tan", formula([](Tensor x, C) { return sine(x) / cosine(x); })},
      {"Tanh", unary(hyperbolic_tangent)},
      {"ThresholdedRelu", formula([](Tensor x, C c) { return select(less(c.real("alpha", 1), x), x, 0); })},
      {"Where", [](C c) { return select(c[0], c[1], c[2]); }},
      {"Xor", binary(ScalarOp::bit_xor)},
  };
}

}  // namespace ipusim::compiler
