#pragma once

// How an element-wise formula runs on the cells of a layout that the planner has chosen.

#include "compiler/plan/planning.hpp"

namespace ipusim::compiler {

/// Gives a task that has only its `work` a MapForm and its operands. `views` has one for each input of the formula.
/// The task's result may be the storage of an operand that repeats along no axis, has the result's element size and
/// is in place in every cell.
void fetch_for_map(const Planning& planning, Task& task, const Elementwise& formula, const std::vector<View>& views);

}  // namespace ipusim::compiler
