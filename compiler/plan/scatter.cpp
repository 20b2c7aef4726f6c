// Exchanges have fixed patterns, so each tile gets all the updates for its columns, and applies those to its own rows.

#include "compiler/plan/block_search.hpp"
#include "compiler/plan/footprint.hpp"
#include "compiler/plan/operations.hpp"

namespace ipusim::compiler {
namespace {

/// The columns are cut at multiples of this, so that the exchange moves no tiny runs.
constexpr int64_t run_bytes = 32;

BlockCosts costs(const Machine& machine, int64_t count, int64_t size) {
  return [&machine, count, size](const Shape& block, const Shape& parts) {
    constexpr int64_t issues_for_an_index = 9;
    const int64_t table = element_count(block) * size;
    const int64_t updates = count * block[1] * size;
    const int64_t cycles = (table + updates + 4 * count) / machine.exchange.bytes_per_cycle +
                           count * issues_for_an_index * machine.tile.workers +
                           (table + updates / parts[0]) / machine.vector.bytes_per_issue;
    return BlockCost{static_cast<double>(cycles) + tile_charge * static_cast<double>(element_count(parts)),
                     2 * table + updates + 4 * count};
  };
}

}  // namespace

int64_t scatter_footprint(const Machine& machine, const TensorType& table, int64_t count) {
  const int64_t size = size_of(table.type);
  return least_bytes(table.shape, {1, run_bytes / size}, machine.chip.tiles, costs(machine, count, size));
}

NodePlan plan(const Planning& planning, const Node& node, const Scatter& /*scatter*/) {
  const View updates = planning.input(node, 2);
  const int64_t count = updates.shape[0];
  const int64_t size = size_of(updates.type);
  const int64_t tiles = tiles_for(node.type.elements() + element_count(updates.shape), planning.machine.chip.tiles);
  const Shape blocks = search_blocks(node.type.shape, {1, run_bytes / size}, tiles, planning.memory.working_bytes(),
                                     costs(planning.machine, count, size));
  Task task{Layout::blocked(node.type.shape, blocks, {0, 1})};
  planning.fetch(task, planning.input(node, 0));
  planning.fetch(task, planning.input(node, 1), {Need::whole(count)}, {0});
  planning.fetch(task, updates, {Need::whole(count), Need::along(task.work, 1)}, {0, 1});
  planning.compute(task, node.type.type, task.work);
  return NodePlan::of(std::move(task));
}

}  // namespace ipusim::compiler
