#pragma once

// How an element-wise formula runs on the cells of a layout that the planner has chosen.

#include "compiler/plan/planning.hpp"

namespace ipusim::compiler {

struct MapCost {
  /// Of the vertex, with its scalar instructions.
  double cycles;
  /// A few KiB at most, whatever the size of the cell.
  int64_t scratch_bytes;
};

/// What a formula costs on the largest cell of a grid, if its result overwrites an operand. `views` has one for each
/// input of the formula.
MapCost map_cost(const Planning& planning, const Elementwise& formula, const std::vector<View>& views,
                 const Layout& work);

/// Gives a task that has only its `work` a MapForm and its operands. The task may then overwrite any operand that
/// repeats along no axis and has the result's element size.
void fetch_for_map(const Planning& planning, Task& task, const Elementwise& formula, const std::vector<View>& views);

}  // namespace ipusim::compiler
