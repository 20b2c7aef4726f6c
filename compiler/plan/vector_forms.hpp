#pragma once

// How the cells of a task are presented to the vector unit.

#include <optional>
#include <vector>

#include "compiler/graph/strides.hpp"

namespace ipusim::compiler {

/// The form of an element-wise task. The vector unit sees a cell as a matrix of rows and columns.
struct MapForm {
  struct Input {
    /// Its index among the task's operands. A literal has none, and becomes an immediate.
    std::optional<uint32_t> operand;
    /// Whether one row of the input serves all the rows, and whether one column serves all the columns.
    bool same_rows = false;
    bool same_columns = false;
  };

  Shape row_axes;
  Shape column_axes;
  /// One for each input of the node.
  std::vector<Input> inputs;
  /// The slot that each step of the formula writes. Slot 0 is the result, and the others are scratch buffers.
  std::vector<size_t> slot_of_step;
  /// The bytes of an element in each slot.
  std::vector<int64_t> slot_sizes;
};

/// The form of a task that reduces its one operand. A cell stores the folded axes all inside the kept ones, or all
/// outside them.
struct FoldForm {
  Shape kept;
  Shape folded;
  bool folded_inside = false;

  [[nodiscard]] Shape order() const { return folded_inside ? joined({kept, folded}) : joined({folded, kept}); }
};

}  // namespace ipusim::compiler
