#pragma once

#include "compiler/lower/checks.hpp"
#include "compiler/plan/vector_operands.hpp"

namespace ipusim::compiler {

/// The instructions of a formula over a node's inputs, with their checks and rounding.
inline VectorFormula checked_formula(const Lowering& lowering, const Node& node, const Elementwise& formula) {
  std::vector<View> views;
  views.reserve(node.inputs.size());
  for (const NodeId input : node.inputs) views.push_back(lowering.bindings.view_of(input));
  VectorFormula result = vector_formula(lowering.bindings, formula, views);
  for (size_t step = 0; step < formula.steps.size(); ++step)
    result.steps[step].checks = checks_of(lowering, node, formula.steps[step]);
  result.stochastic = lowering.options.stochastic_rounding;
  return result;
}

/// The floating-point operations of a formula over so many elements, for profiles.
inline int64_t flops_of(const Elementwise& formula, int64_t elements) {
  return elements * std::ranges::count(formula.steps, true, &Elementwise::Step::floats);
}

}  // namespace ipusim::compiler
