#include "compiler/onnx/idioms.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "compiler/ops/attention.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/norms.hpp"

namespace ipusim::compiler {
namespace {

bool has_16_bit_floats(Tensor x) { return is_float(x.dtype()) && size_of(x.dtype()) == 2; }

/// Looks back from the inputs of one operator.
class IdiomMatcher {
 public:
  /// `type` is that of the operator's result.
  IdiomMatcher(const Call& call, DataType type) : call_(call), type_(type) {}

  /// x * (erf(x / sqrt(2)) + 1) * 0.5, with the factors in any order.
  [[nodiscard]] Tensor exact_gelu() const {
    for (size_t side = 0; side < 2; ++side) {
      const Tensors inner = inputs_of(call_[side], "Mul");
      if (inner.empty()) continue;
      const Tensors factors = {inner[0], inner[1], call_[1 - side]};
      for (Shape order = {0, 1, 2};;) {
        const Tensor x = factors[order[0]];
        if (is_near(factors[order[1]], 0.5) && is_twice_normal(factors[order[2]], x)) return gelu(x);
        if (!std::ranges::next_permutation(order).found) break;
      }
    }
    return {};
  }

  /// d / sqrt(mean(d^2) + epsilon), where d is x - mean(x).
  [[nodiscard]] Tensor standardized() const {
    const Tensor centred = unwidened(call_[0]);
    const Tensors difference = inputs_of(centred, "Sub");
    const auto [variance, epsilon] = with_number(input_of(call_[1], "Sqrt"), "Add");
    if (difference.empty() || !variance || !has_16_bit_floats(centred)) return {};
    const Tensor x = unwidened(difference[0]);
    const Tensor centre = difference[1];
    const Tensors power = inputs_of(input_of(variance, "ReduceMean"), "Pow");
    if (!same(input_of(centre, "ReduceMean"), x) || power.empty() || !same(power[0], centred) ||
        number_of(power[1]) != 2 || centre.rank() != x.rank() || centre.shape() != variance.shape())
      return {};
    Shape axes;
    for (const int64_t axis : all_axes(x.rank())) {
      if (centre.shape()[axis] == 1) axes.push_back(axis);
    }
    return cast(standardize(x, axes, epsilon).value, call_[0].dtype());
  }

  /// PyTorch's attention multiplies both the queries and the keys by the root of its scale.
  [[nodiscard]] Tensor scaled_scores() const {
    const auto [queries, root] = with_number(call_[0], "Mul");
    const auto [keys, other_root] = with_number(call_[1], "Mul");
    if (!queries || !keys || root != other_root || keys.rank() < 2) return {};
    return cast(attention_scores(queries, move_axis(keys, -1, -2), root * root), queries.dtype());
  }

  /// PyTorch's attention replaces the NaNs of a softmax by zeros, for the rows that are masked as a whole.
  [[nodiscard]] Tensor guarded_softmax() const {
    if (!same(input_of(call_[0], "IsNaN"), call_[2]) || number_of(call_[1]) != 0) return {};
    return softmax_again(call_[2], MaskedRows::zero);
  }

  /// A softmax in float32 whose result is converted to 16 bits.
  [[nodiscard]] Tensor narrowed_softmax() const {
    return call_[0].dtype() == DataType::float32 ? softmax_again(call_[0], MaskedRows::nan) : Tensor();
  }

 private:
  /// Conversions to float32 do not count, since a tiny epsilon gives a norm's last steps that type.
  static bool same(Tensor a, Tensor b) { return a && b && unwidened(a).id() == unwidened(b).id(); }

  /// The inputs of the operator `op` if that made `x`, and otherwise none.
  [[nodiscard]] Tensors inputs_of(Tensor x, std::string_view op) const {
    const Idioms::Origin* origin = x ? call_.idioms().made_by(unwidened(x), op) : nullptr;
    return origin != nullptr ? origin->inputs : Tensors();
  }

  [[nodiscard]] Tensor input_of(Tensor x, std::string_view op) const {
    const Tensors inputs = inputs_of(x, op);
    return inputs.empty() ? Tensor() : inputs[0];
  }

  [[nodiscard]] std::optional<double> number_of(Tensor x) const {
    return x.node().known && x.elements() == 1 ? std::optional(call_.known(x).real(0)) : std::nullopt;
  }

  /// Whether `x` is the number, to the precision of the result's type.
  [[nodiscard]] bool is_near(Tensor x, double number) const { return is_near(number_of(x).value_or(0), number); }
  [[nodiscard]] bool is_near(double value, double number) const {
    return std::abs(value - number) <= number * format_of(type_).epsilon() / 2;
  }

  /// The operands of the commutative operator that made `x`, if one of them is a number.
  [[nodiscard]] std::pair<Tensor, double> with_number(Tensor x, std::string_view op) const {
    const Tensors inputs = inputs_of(x, op);
    for (size_t side = 0; side < inputs.size(); ++side) {
      const std::optional<double> number = number_of(inputs[1 - side]);
      if (number && inputs[side].shape() == x.shape()) return {inputs[side], *number};
    }
    return {};
  }

  /// Whether `y` is erf(x / sqrt(2)) + 1.
  [[nodiscard]] bool is_twice_normal(Tensor y, Tensor x) const {
    const auto [error, one] = with_number(y, "Add");
    const Tensor scaled = input_of(error, "Erf");
    if (one != 1) return false;
    if (const Tensors quotient = inputs_of(scaled, "Div"); !quotient.empty())
      return same(quotient[0], x) && is_near(quotient[1], std::numbers::sqrt2);
    const auto [unscaled, factor] = with_number(scaled, "Mul");
    return same(unscaled, x) && is_near(factor, 1 / std::numbers::sqrt2);
  }

  [[nodiscard]] Tensor softmax_again(Tensor weights, MaskedRows rows) const {
    const Idioms::Origin* origin = call_.idioms().made_by(weights, "Softmax");
    if (origin == nullptr || !origin->last_axis) return {};
    return softmax_as(origin->inputs[0], {-1}, type_, rows);
  }

  const Call& call_;
  DataType type_;
};

struct IdiomPart {
  std::string_view op;
  /// How many of its inputs are operands.
  size_t operands;
  /// The idiom that this operator can end.
  Tensor (IdiomMatcher::*match)() const = nullptr;
};

constexpr IdiomPart idiom_parts[] = {
    {"Add", 2},
    {"Cast", 1, &IdiomMatcher::narrowed_softmax},
    {"Div", 2, &IdiomMatcher::standardized},
    {"Erf", 1},
    {"IsNaN", 1},
    {"MatMul", 2, &IdiomMatcher::scaled_scores},
    {"Mul", 2, &IdiomMatcher::exact_gelu},
    {"Pow", 2},
    {"ReduceMean", 1},
    {"Softmax", 1},
    {"Sqrt", 1},
    {"Sub", 2},
    {"Where", 3, &IdiomMatcher::guarded_softmax},
};

bool is_last_axis_softmax(const Call& call) {
  return checked_axis(call.integer("axis", call.opset() < 13 ? 1 : -1), call[0].rank()) + 1 == call[0].rank();
}

}  // namespace

Rule with_idioms(const Rule& rule) {
  const IdiomPart* part = std::ranges::find(idiom_parts, rule.name, &IdiomPart::op);
  if (part == std::end(idiom_parts)) return rule;
  return {rule.name, [part, build = rule.build](const Call& call) {
            const Tensor plain = build(call).values[0].tensor();
            // Before opset 7, operands broadcast by other rules.
            if (call.opset() < 7 || plain.node().known) return plain;
            if (part->match != nullptr && (has_16_bit_floats(plain) || part->op == "Div")) {
              const Tensor whole = (IdiomMatcher(call, plain.dtype()).*part->match)();
              if (whole && whole.type() == plain.type()) return whole;
            }
            Idioms::Origin origin{part->op, {}, part->op == "Softmax" && is_last_axis_softmax(call)};
            for (size_t input = 0; input < part->operands; ++input) origin.inputs.push_back(call[input]);
            call.idioms().note(plain, origin);
            return plain;
          }};
}

}  // namespace ipusim::compiler
