#pragma once

// How the cells of a task are presented to the vector unit.

#include <vector>

#include "compiler/graph/strides.hpp"

namespace ipusim::compiler {

/// The form of an element-wise task. Its operands are the formula's inputs, in order, apart from the literals.
struct MapForm {
  /// The most that the largest cell needs for intermediate values, even if the result overwrites an operand.
  int64_t scratch_bytes = 0;
};

/// The form of a task that reduces. Its operands may have their axes in any order.
struct FoldForm {
  /// A kept axis and a folded one that step along the same axis of the data, as in a pool. The operand has that axis in
  /// the place of `positions`, and extent 1 in the place of `kernel`, so a cell fetches each element once.
  struct Window {
    int64_t positions;
    int64_t kernel;
    int64_t stride;
    int64_t dilation;
  };

  Shape kept;
  Shape folded;
  std::vector<Window> windows;
  /// What the largest cell needs for intermediate values and partial results.
  int64_t scratch_bytes = 0;
};

}  // namespace ipusim::compiler
