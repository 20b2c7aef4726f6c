// The planning of the primitives whose cut follows from their shape alone.

#include "compiler/plan/operations.hpp"

namespace ipusim::compiler {

NodePlan plan(const Planning& planning, const Node& node, const RandomBits& /*random*/) {
  Task task{spread(node.type.shape, all_axes(node.type.shape.size()), planning.machine.chip.tiles)};
  planning.fetch(task, planning.input(node, 0), {}, {});
  planning.compute(task, node.type.type, task.work);
  return NodePlan::of(std::move(task));
}

NodePlan plan(const Planning& planning, const Node& node, const SeedTiles& /*seed*/) {
  Task task{Layout::blocked({planning.machine.chip.tiles}, {1}, {0})};
  planning.fetch(task, planning.input(node, 0), {}, {});
  planning.schedule.compute(task);
  return NodePlan::of(std::move(task));
}

/// A vertex needs whole rows, so only the rows are shared out. An input of one row goes to every vertex.
NodePlan plan(const Planning& planning, const Node& node, const Codelet& /*codelet*/) {
  const Shape& shape = node.type.shape;
  Task task{Layout::blocked(shape, {ceil_div(shape[0], planning.machine.chip.tiles), shape[1]}, {0, 1})};
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const View view = planning.input(node, i);
    const Need rows = view.shape[0] == shape[0] ? Need::along(task.work, 0) : Need::whole(1);
    planning.fetch(task, view, {rows, Need::whole(view.shape[1])}, {0, 1});
  }
  planning.compute(task, node.type.type, task.work);
  return NodePlan::of(std::move(task));
}

NodePlan plan(const Planning& planning, const Node& node, const ReplicaConstant& /*constant*/) {
  Task task{spread({}, {}, 1)};
  planning.compute(task, node.type.type, task.work);
  return NodePlan::of(std::move(task));
}

}  // namespace ipusim::compiler
