#pragma once

#include "compiler/lower/lowering.hpp"
#include "compiler/tile/vector_chain.hpp"

namespace ipusim::compiler {

/// The checks for one step of a node's formula.
inline Checks checks_of(const Lowering& lowering, const Node& node, const Elementwise::Step& step) {
  const bool divides = !step.floats && !step.quiet && (step.op == ScalarOp::div || step.op == ScalarOp::rem);
  const bool overflows = step.int64 && may_overflow(step.op, step.floats);
  return {static_cast<uint8_t>((step.quiet ? isa::quiet : 0) | (divides ? isa::checks_divisor : 0) |
                               (overflows ? isa::checks_overflow : 0) | (step.saturates ? isa::saturates : 0)),
          divides || overflows ? lowering.builder.add_label(step.label.empty() ? node.label : step.label) : 0};
}

/// The checks for a reduction, scatter or collective that folds elements with `op`.
inline Checks checks_of(const Lowering& lowering, const Node& node, ScalarOp op) {
  return checks_of(lowering, node, {.op = op, .floats = is_float(node.type.type), .int64 = node.is_int64()});
}

}  // namespace ipusim::compiler
