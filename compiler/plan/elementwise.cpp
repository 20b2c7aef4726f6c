#include <algorithm>

#include "compiler/plan/map_form.hpp"
#include "compiler/plan/operations.hpp"

namespace ipusim::compiler {
namespace {

/// Works where the newest operand of full size is, so that only older ones move, and they can move early.
Layout choose_layout(const Planning& planning, const Node& node, const std::vector<View>& views) {
  std::optional<Layout> best;
  StepIndex newest = before_all_steps;
  std::optional<Shape> order;
  for (const View& view : views) {
    if (auto layout = planning.storage.layout_of(view)) {
      const StepIndex ready = planning.storage.notes(view.storage.value()).ready;
      if (!best || ready > newest) {
        newest = ready;
        best = std::move(layout);
      }
    }
    const bool full =
        std::ranges::none_of(all_axes(view.shape.size()), [&](int64_t axis) { return view.repeats(axis); });
    if (full && !order && !best) order = memory_order(planning.storage.grains_of(view));
  }
  if (best) return std::move(*best);
  const Shape& shape = node.type.shape;
  return planning.memory.deal(spread(shape, order.value_or(all_axes(shape.size())), planning.machine.chip.tiles));
}

}  // namespace

NodePlan plan(const Planning& planning, const Node& node, const Elementwise& formula) {
  std::vector<View> views;
  for (const NodeId input : node.inputs) views.push_back(planning.bindings.view_of(input));
  Task task{choose_layout(planning, node, views)};
  fetch_for_map(planning, task, formula, views);
  planning.compute(task, node.type.type, task.work);
  return NodePlan::of(std::move(task));
}

}  // namespace ipusim::compiler
