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

/// The score of the formula if it works in a layout. An operand that is older than the newest may join an earlier
/// exchange, and so needs no sync.
double score_in(const Planning& planning, const Elementwise& formula, const std::vector<View>& views,
                const std::vector<FullOperand>& operands, const Layout& work) {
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
  const auto cells = static_cast<double>(std::ranges::max(cells_on));
  return planning.memory.score((moving + map_cost(planning, formula, views, work).cycles) * cells,
                               traffic.code_bytes * cells);
}

/// The elements of the largest view that is made of a node's value, directly or through a few others.
int64_t broadcast_elements(const Planning& planning, NodeId id, int depth = 3) {
  int64_t most = planning.module.nodes[id].type.elements();
  for (const NodeId user : planning.lifetimes.users(id)) {
    if (depth > 0 && planning.module.nodes[user].is_view())
      most = std::max(most, broadcast_elements(planning, user, depth - 1));
  }
  return most;
}

/// A vector that is worked out from weights and then broadcast, such as a norm's scale, would be sent to all its users
/// by one tile if it were laid out for its own size. It is cut into short runs instead, which take turns round those
/// users.
std::optional<Layout> layout_for_broadcast(const Planning& planning, const Node& node) {
  constexpr int64_t run_bytes = 64;
  const int64_t tiles = planning.machine.chip.tiles;
  const int64_t users = tiles_for(broadcast_elements(planning, planning.node_id), tiles);
  const int64_t cells = std::min(ceil_div(node.type.bytes(), run_bytes), users);
  if (users <= tiles_for(node.type.elements(), tiles)) return std::nullopt;
  const Shape order = all_axes(node.type.shape.size());
  return planning.memory.deal(Layout::blocked(node.type.shape, outer_blocks(node.type.shape, order, cells), order),
                              users);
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
  if (auto layout = operands.empty() ? layout_for_broadcast(planning, node) : std::nullopt) return *layout;
  Layout afresh =
      storage.plain_layout(node.type, order.value_or(all_axes(node.type.shape.size())), formula.steps.size());
  const Layout* best = &afresh;
  double least = operands.empty() ? 0 : score_in(planning, formula, views, operands, afresh);
  for (const FullOperand& operand : operands) {
    const double score = operand.layout ? score_in(planning, formula, views, operands, *operand.layout) : least;
    if (operand.layout && (score < least || (score == least && best == &afresh)))
      std::tie(least, best) = std::pair(score, &*operand.layout);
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
