#pragma once

/// @file
/// The scalar operations of element-wise formulas and reductions, with their vector instructions.

#include <cstdint>
#include <optional>
#include <string_view>

#include "spec/isa/vector.hpp"

namespace ipusim::compiler {

/// An operation on single elements. Integer division truncates, and shifts take their amount modulo 32. The operands of
/// `select` are the condition, the value if it is true, and the value if it is false.
enum class ScalarOp : uint8_t {
  // clang-format off
  cast, neg, abs, floor, ceil, round, sqrt, exp, log, tanh, add, sub, mul, div, rem, min, max, fma, select,
  equal, not_equal, less, less_equal, bit_and, bit_or, bit_xor, shift_left, shift_right, logistic,
  // clang-format on
};

/// An operation's instructions, and its meaning for folding constants.
struct ScalarOpInfo {
  /// The vector instruction for one kind of number, and a host function that computes the same.
  template <typename Number>
  struct Form {
    isa::VectorOp instruction;
    Number (*evaluate)(Number, Number, Number);
  };

  std::string_view name;
  std::optional<Form<double>> on_floats;
  std::optional<Form<int64_t>> on_integers;

  [[nodiscard]] const isa::VectorOpTraits& traits() const {
    return isa::traits_of(on_floats ? on_floats->instruction : on_integers->instruction);
  }
  [[nodiscard]] isa::VectorOp instruction(bool floats) const {
    return floats ? on_floats.value().instruction : on_integers.value().instruction;
  }
};

const ScalarOpInfo& info_of(ScalarOp op);

/// Whether the operation's exact integer result may need more bits than its operands. `floats` describes those.
inline bool may_overflow(ScalarOp op, bool floats) {
  /// Returns whether the operation's exact integer result may need more bits than its operands have. `floats` says
  /// whether the operands are floats.
  return floats ? op == ScalarOp::cast : (op >= ScalarOp::add && op <= ScalarOp::div) || op == ScalarOp::shift_left;
}

}  // namespace ipusim::compiler
