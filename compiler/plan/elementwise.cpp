#include <algorithm>

#include "compiler/plan/exchange_cost.hpp"
#include "compiler/plan/map_form.hpp"
#include "compiler/plan/operations.hpp"

namespace ipusim::compiler {
namespace {

/// An operand that has an element for each of the result's, and that lies somewhere already.
struct FullOperand {
  View view;
  std::vector<Grain> grains;
  std::optional<Layout> layout;
  StepIndex ready;
};

/// The cycles of the formula if it works in a layout. An operand that is older than the newest may join an earlier
/// exchange, and so needs no sync.
double cycles_in(const Planning& planning, const Elementwise& formula, const std::vector<FullOperand>& operands,
                 const Layout& work) {
  const Machine& machine = planning.machine;
  const StepIndex newest = std::ranges::max(operands, {}, &FullOperand::ready).ready;
  const Shape block = work.blocks();
  std::vector<int64_t> cells_on(machine.chip.tiles);
  for (const TileId tile : work.tiles) ++cells_on[tile.value];
  Traffic traffic;
  bool needs_sync = false;
  for (const FullOperand& operand : operands) {
    const std::optional<Layout>& own = operand.layout;
    if (own && own->cuts == work.cuts && own->tiles == work.tiles && own->is_ordered_as(work.order)) continue;
    traffic =
        traffic + fetch_traffic(machine, operand.view, operand.grains, block, work.order, {std::ssize(work.tiles)});
    needs_sync |= operand.ready == newest;
  }
  const int64_t tiles = std::max(planning.memory.tiles_in_use(), std::min(std::ssize(work.tiles), machine.chip.tiles));
  const double moving =
      needs_sync ? exchange_cycles(machine, traffic, tiles) : std::max(traffic.receiving, traffic.sending);
  int64_t bytes = 0;
  for (const Elementwise::Step& step : formula.steps) bytes += element_count(block) * size_of(step.type);
  return (moving + static_cast<double>(bytes) / static_cast<double>(machine.vector.bytes_per_issue)) *
         static_cast<double>(std::ranges::max(cells_on));
}

/// Works where one of the operands is, or else spreads the work afresh, whichever is quicker.
Layout choose_layout(const Planning& planning, const Node& node, const Elementwise& formula,
                     const std::vector<View>& views) {
  StorageMap& storage = planning.storage;
  std::vector<FullOperand> operands;
  std::optional<Shape> order;
  for (const View& view : views) {
    if (view.repeats() || planning.bindings.literal_of(view)) continue;
    std::vector<Grain> grains = storage.grains_of(view);
    if (!order) order = memory_order(grains);
    if (storage.free_copies(view) == 0)
      operands.push_back({view, std::move(grains), storage.layout_of(view), storage.ready_of(view)});
  }
  Layout afresh = storage.plain_layout(node.type, order.value_or(all_axes(node.type.shape.size())));
  const Layout* best = &afresh;
  double least = operands.empty() ? 0 : cycles_in(planning, formula, operands, afresh);
  for (const FullOperand& operand : operands) {
    const double cycles = operand.layout ? cycles_in(planning, formula, operands, *operand.layout) : least;
    if (operand.layout && (cycles < least || (cycles == least && best == &afresh)))
      std::tie(least, best) = std::pair(cycles, &*operand.layout);
  }
  return best == &afresh ? planning.memory.deal(std::move(afresh)) : *best;
}

}  // namespace

NodePlan plan(const Planning& planning, const Node& node, const Elementwise& formula) {
  std::vector<View> views;
  for (const NodeId input : node.inputs) views.push_back(planning.bindings.view_of(input));
  Task task{choose_layout(planning, node, formula, views)};
  fetch_for_map(planning, task, formula, views);
  for (uint32_t operand = 0; operand < task.operands.size() && !task.overwrites; ++operand) {
    if (size_of(task.operands[operand].view.type) == size_of(node.type.type)) planning.try_to_overwrite(task, operand);
  }
  planning.compute(task, node.type.type, task.work);
  return NodePlan::of(std::move(task));
}

}  // namespace ipusim::compiler
