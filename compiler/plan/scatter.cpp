// Each tile gets all the updates for its groups and columns, and applies those that name its own rows. It works in
// the table's own memory if nothing needs the old values, and otherwise in a copy.

#include "compiler/plan/indexing.hpp"
#include "compiler/plan/operations.hpp"

namespace ipusim::compiler {
namespace {

IndexedCost update_cost(const Machine& machine, const IndexedShape& shape, const IndexedBlock& block,
                        const Traffic& traffic = {}) {
  const int64_t list_bytes = block.list_elements() * shape.element_size;
  // A run of less than a word takes a cycle too.
  const int64_t runs = block.column_parts > 1 ? block.list_elements() / block.loops.inner.count : 1;
  const Traffic updates = contiguous_traffic(machine, list_bytes, runs, block.row_parts);
  // The tile that holds a row of the updates sends a message to each part of it.
  const int64_t sending = block.column_parts * machine.exchange.descriptor_cycles;
  const IndexedRows rows(machine, shape, block.loops, IndexedRows::Direction::scatter);
  return {exchange_cycles(machine, traffic + updates + index_traffic(machine, block), block.cells()) + rows.cycles() +
              static_cast<double>(sending),
          list_bytes + block.index_bytes() + rows.link_bytes()};
}

/// The best plan that copies the table, from cells of `source_bytes`.
IndexedChoice best_copy(const Machine& machine, const IndexedShape& shape, int64_t memory, int64_t source_bytes) {
  return search_indexed(shape, {machine.chip.tiles, memory, shape.list_order}, [&](const IndexedBlock& block) {
    Traffic traffic = table_traffic(machine, shape, block);
    traffic.sending = contiguous_traffic(machine, source_bytes, 1).sending;
    IndexedCost cost = update_cost(machine, shape, block, traffic);
    cost.bytes += uneven_bytes(machine, shape, block, 0);
    return cost;
  });
}

Layout layout_for_updates(const Planning& planning, const IndexedShape& shape, bool loaded) {
  const Machine& machine = planning.machine;
  const int64_t memory = planning.memory.working_bytes();
  const auto cost_of = [&](const IndexedBlock& block) {
    IndexedCost cost = update_cost(machine, shape, block);
    cost.uneven_bytes = uneven_bytes(machine, shape, block, loaded ? planning.memory.imbalance_bytes() : memory / 4);
    return cost;
  };
  const IndexedChoice choice = search_indexed(shape, {machine.chip.tiles, memory, shape.list_order}, cost_of);
  return Layout::blocked(shape.table, choice.block.table, shape.list_order);
}

}  // namespace

IndexedCost scatter_estimate(const Machine& machine, const IndexedShape& shape, int64_t memory) {
  return best_copy(machine, shape, memory, 0).cost;
}

Layout table_layout(const Planning& planning, const Node& user, const Scatter& /*scatter*/) {
  return layout_for_updates(planning, indexed_shape(planning.module, user), false);
}

NodePlan plan(const Planning& planning, const Node& node, const Scatter& scatter) {
  const IndexedShape shape = indexed_shape(planning.module, node);
  const View table = planning.input(node, 0);
  const int64_t memory = planning.memory.working_bytes();
  // A few updates can go to any layout, while a product would have to fetch the whole table.
  if (planning.storage.is_unplaced(table) && 2 * shape.lookups <= shape.rows()) {
    constexpr size_t horizon = 128;
    if (const auto product = product_reading(planning, table.storage.value(), horizon))
      place_weights_of(planning, *product);
  }
  if (planning.storage.free_copies(table) > 0) {
    const bool loaded = !table.storage || planning.storage[*table.storage].loaded;
    planning.storage.place_like(table, layout_for_updates(planning, shape, loaded));
  }

  const std::optional<Layout> held = planning.storage.layout_of(table);
  const IndexedChoice copy =
      best_copy(planning.machine, shape, memory, held ? element_count(held->blocks()) * shape.element_size : 0);
  const auto stays_in = [&](const Layout& layout) {
    const std::optional<IndexedBlock> block = IndexedBlock::of(shape, layout);
    if (!block) return false;
    const IndexedCost cost = update_cost(planning.machine, shape, *block);
    if (!planning.may_overwrite(node, 0))
      return cost.bytes <= std::max(memory / 2, copy.cost.bytes) && cost.cycles <= copy.cost.cycles;
    // A copy takes the table's memory twice, and may have to be copied back. Beside a list of updates that is about as
    // large, that matters little. Otherwise only a layout that suits the updates very badly is worth leaving.
    const double most_slowdown = 4 * shape.lookups < shape.rows() ? 4 : 1;
    const int64_t copy_bytes = copy.cost.bytes + copy.block.table_elements() * shape.element_size;
    return copy_bytes > memory ? cost.bytes <= copy_bytes
                               : cost.bytes <= memory && cost.cycles <= most_slowdown * copy.cost.cycles;
  };

  Task task{held && stays_in(*held) ? *held : Layout::blocked(shape.table, copy.block.table, shape.list_order)};
  planning.fetch(task, table);
  std::vector<Need> needs = Planning::same_cells(task.work);
  needs[scatter.axis] = Need::whole(shape.lookups);
  fetch_indices(planning, task, node, needs, needs[scatter.axis]);
  planning.fetch(task, planning.input(node, 2), needs, shape.list_order);
  planning.try_to_overwrite(task, 0);
  planning.compute(task, node.type.type, task.work);
  return NodePlan::of(std::move(task));
}

}  // namespace ipusim::compiler
