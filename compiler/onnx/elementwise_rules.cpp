// Element-wise operators that need more than a row of compiler/ops/operator_table.cpp.

#include <cmath>

#include "compiler/onnx/nibbles.hpp"
#include "compiler/onnx/rules.hpp"
#include "compiler/onnx/unrounded.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/ops/operator_table.hpp"
#include "compiler/ops/quantized.hpp"
#include "compiler/ops/views.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

using Build = decltype(Rule::build);

/// A formula in one float, whose intermediate values are float32.
Build formula(Tensor (*function)(Tensor, const Call&)) {
  return [function](const Call& call) { return float_formula(call[0], [&](Tensor x) { return function(x, call); }); };
}

/// Before opset 7, an attribute says at which axis of the first operand the second one starts.
Tensor second_operand(const Call& call) {
  const bool broadcasts = call.flag("broadcast");
  if (!call.has("axis") || !broadcasts) return call[1];
  const size_t end = checked_axis(call.integer("axis"), call[0].rank()) + call[1].rank();
  return reshape(call[1], joined({call[1].shape(), Shape(call[0].rank() - std::min(end, call[0].rank()), 1)}));
}

/// The rule for a row of the table that both front ends share.
Build from_table(const OperatorRow& row) {
  return [&row](const Call& call) {
    Tensors operands = {call[0]};
    if (row.arity() == 2) operands.push_back(second_operand(call));
    OperatorRow::Settings settings{.definition = Definition::onnx};
    for (const auto& [attribute, fallback] : row.parameters)
      settings.numbers.push_back(attribute.empty() ? fallback : call.real(attribute, fallback));
    return row(operands, settings);
  };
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

/// Folds all the inputs, and divides by `divisor`.
Tensor fold_inputs(const Call& call, ScalarOp op, size_t divisor = 1) {
  const DataType type = call[0].dtype();
  const auto input = [&](size_t i) {
    return is_narrow_float(type) && call[i].dtype() == type ? widened_product(call[i]) : call[i];
  };
  Tensor result = input(0);
  for (size_t i = 1; i < call.input_count(); ++i) result = apply(op, {result, input(i)});
  if (divisor != 1) result = result / static_cast<double>(divisor);
  return is_narrow_float(type) ? cast(result, type) : result;
}

Build variadic(ScalarOp op) {
  return [op](const Call& call) { return fold_inputs(call, op); };
}

Tensor gelu_rule(Tensor x, const Call& call) {
  return call.choice("approximate", {"none", "tanh"}) == "none" ? gelu(x) : approximate_gelu(x, Definition::onnx);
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
  // `power` takes a square root for an exponent of 0.5, which differs from C's `pow` at minus infinity.
  const bool is_root = is_float(base.dtype()) && exponent.node().known && exponent.elements() == 1 &&
                       call.known(exponent).real(0) == 0.5;
  return is_root ? select(equal(base, -HUGE_VAL), HUGE_VAL, result) : result;
}

Tensor is_infinite(const Call& call) {
  // A sign that is not to be detected is compared with a NaN, which nothing equals.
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

/// Keeps the low four bits of an integer, or of a float that is rounded to the nearest one.
Tensor wrapped_to_nibbles(Tensor x, Nibbles kind) {
  const Tensor whole = is_float(x.dtype()) ? apply(ScalarOp::round, {widened(x)}) : x;
  const Tensor low = apply(ScalarOp::bit_and, {cast(whole, DataType::int32), 15});
  return cast(kind == Nibbles::int4 ? apply(ScalarOp::bit_xor, {low, 8}) - 8 : low, byte_type_of(kind));
}

/// `type` counts only if the result is not of 4 bits.
Tensor convert(const Call& call, DataType type, Nibbles kind) {
  // It concerns only a type that is not supported.
  call.ignore({"round_mode"});
  const bool saturates = call.flag("saturate", true);
  NarrowIntegers& narrow = call.narrow_integers();
  const Tensor x = call[0];
  if (kind != Nibbles::none) return narrow.note(wrapped_to_nibbles(x, kind), kind);
  // The result must be a new tensor, since the bytes of `x` are known to stand for 4 bits.
  if (narrow.kind_of(x) != Nibbles::none && type == x.dtype()) return apply(ScalarOp::cast, {x});
  if (!is_float(type) || size_of(type) > 1 || !saturates) return cast(x, type);
  return saturated_cast(is_float(x.dtype()) ? x : cast(x, DataType::float32), type);
}

Tensor cast_rule(const Call& call) {
  const int64_t code = call.integer("to");
  const Nibbles kind = nibbles_of(code);
  return convert(call, kind == Nibbles::none ? onnx_data_type(code) : byte_type_of(kind), kind);
}

Tensor shift_bits(const Call& call) {
  call.text("direction");
  return (call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? shifted_left : shifted_right)(call[0], call[1]);
}

Tensor gated_by(Tensor gate, const Call& call) { return gate * broadcast_to(call.floats(1), gate.shape()); }

}  // namespace

std::vector<Rule> elementwise_rules() {
  using C = const Call&;
  std::vector<Rule> rules = {
      {"Add", arithmetic(ScalarOp::add)},
      {"BitShift", shift_bits},
      {"BitwiseNot",
       [](C c) {
         return apply(ScalarOp::bit_xor, {c[0], c[0].dtype() == DataType::uint8 ? 255.0 : -1.0});
       }},
      {"Cast", cast_rule},
      {"CastLike", [](C c) { return convert(c, c[1].meant_dtype(), c.narrow_integers().kind_of(c[1])); }},
      {"Clip", clip},
      {"Div", arithmetic(ScalarOp::div)},
      {"GeGLU", formula([](Tensor x, C c) { return gated_by(gelu_rule(x, c), c); })},
      {"Gelu", [](C c) { return gelu_rule(c[0], c); }},
      {"Identity", [](C c) { return c.value(0); }},
      {"IsInf", is_infinite},
      {"Max", variadic(ScalarOp::max)},
      {"Mean", [](C c) { return fold_inputs(c, ScalarOp::add, c.input_count()); }},
      {"Min", variadic(ScalarOp::min)},
      {"Mod", modulo},
      {"Mul", arithmetic(ScalarOp::mul)},
      {"PRelu", parametric_relu},
      {"Pow", raised},
      {"Shrink", formula([](Tensor x, C c) {
         return select(less(c.real("lambd", 0.5), absolute(x)), x - sign(x) * c.real("bias", 0), 0);
       })},
      {"Softsign", formula([](Tensor x, C) { return x / (1 + absolute(x)); })},
      {"Sub", arithmetic(ScalarOp::sub)},
      {"Sum", variadic(ScalarOp::add)},
      {"SwiGLU", formula([](Tensor x, C c) { return gated_by(swish(x, c.real("alpha", 1)), c); })},
      {"ThresholdedRelu", formula([](Tensor x, C c) { return select(less(c.real("alpha", 1), x), x, 0); })},
      {"Where", [](C c) { return select(c[0], c[1], c[2]); }},
  };
  for (const OperatorRow& row : operator_table()) {
    if (!row.onnx.empty()) rules.push_back({row.onnx, from_table(row)});
  }
  return rules;
}

}  // namespace ipusim::compiler
