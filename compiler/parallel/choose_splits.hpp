#pragma once

#include "compiler/parallel/chip_split.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::compiler {

/// How the chips share the work of a module.
struct ChosenSplits {
  /// By node. Views, constants and the reads of variables that no program assigns have the rule for a whole result,
  /// since each of their users gets them in the split that it needs.
  std::vector<SplitRule> rules;
  /// By variable. It is whole for those that no program assigns.
  std::vector<ChipSplit> variables;
  /// By node: whether it is a constant, or reads a variable that no program assigns.
  std::vector<bool> fixed;
  /// By node: whether it is worked out from weights alone.
  std::vector<bool> from_weights;
};

/// Splits each product that matters, and as much of the work before and after it as saves collectives.
ChosenSplits choose_splits(const Module& module, const Machine& machine, uint32_t chips);

}  // namespace ipusim::compiler
