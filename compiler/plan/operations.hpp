#pragma once

// The planning of each primitive that computes or transfers. Each chooses the best cut for its own node, given the
// layouts that the nodes before it have left, and schedules its tasks.

#include "compiler/plan/planning.hpp"

namespace ipusim::compiler {

NodePlan plan(const Planning& planning, const Node& node, const Elementwise& formula);
NodePlan plan(const Planning& planning, const Node& node, const Reduce& reduce);
NodePlan plan(const Planning& planning, const Node& node, const Contraction& contraction);
NodePlan plan(const Planning& planning, const Node& node, const Gather& gather);
NodePlan plan(const Planning& planning, const Node& node, const Scatter& scatter);
NodePlan plan(const Planning& planning, const Node& node, const RandomBits& random);
NodePlan plan(const Planning& planning, const Node& node, const SeedTiles& seed);
NodePlan plan(const Planning& planning, const Node& node, const Codelet& codelet);
NodePlan plan(const Planning& planning, const Node& node, const ReplicaConstant& constant);
NodePlan plan(const Planning& planning, const Node& node, const HostLoad& load);
NodePlan plan(const Planning& planning, const Node& node, const HostStore& store);
NodePlan plan(const Planning& planning, const Node& node, const RemoteLoad& load);
NodePlan plan(const Planning& planning, const Node& node, const RemoteStore& store);
NodePlan plan(const Planning& planning, const Node& node, const LinkTransfer& transfer);
NodePlan plan(const Planning& planning, const Node& node, const Collective& collective);

/// Schedules a task whose work has the axis to be summed over as axis 0. If that axis is cut, each cell gives partial
/// results, and a second task folds them: the tiles that hold the partial results for a block share out that block.
/// `order` is that of the axes in a cell of the first task's result.
NodePlan compute_and_combine(const Planning& planning, Task task, DataType type, Shape order);

/// An estimate for that second task, with `parts` partial results for blocks of `elements`.
double combining_cycles(const Machine& machine, int64_t parts, int64_t elements, int64_t element_size);

/// What planners charge, in cycles, for each descriptor and for each tile used. Descriptors fill tile memory, and both
/// cost the simulator more than they cost the chip.
constexpr double descriptor_charge = 64;
constexpr double tile_charge = 0.1;

}  // namespace ipusim::compiler
