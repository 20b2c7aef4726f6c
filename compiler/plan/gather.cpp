// Exchanges have fixed patterns, so a run-time index selects locally: each tile looks the indices up in its own rows of
// the table, gives zeros for the others, and the tiles' results are joined bit by bit.

#include <limits>

#include "compiler/plan/block_search.hpp"
#include "compiler/plan/footprint.hpp"
#include "compiler/plan/operations.hpp"

namespace ipusim::compiler {
namespace {

constexpr size_t table_rows = GatherAxes::table_rows;
constexpr size_t lookups = GatherAxes::lookups;
constexpr size_t columns = GatherAxes::columns;

/// The columns are cut at multiples of this, so that the exchange moves no tiny runs.
constexpr int64_t run_bytes = 32;

BlockCosts costs(const Machine& machine, int64_t size) {
  // The vertex spends `miss_issues` on every index, and `hit_issues` more on one that names a row of its own.
  constexpr int64_t miss_issues = 7;
  constexpr int64_t hit_issues = 12;
  return [&machine, size](const Shape& block, const Shape& parts) {
    // The table counts as moving even when it does not, which spreads a large one over many tiles.
    const int64_t received = block[table_rows] * block[columns] * size + block[lookups] * 4;
    const int64_t results = block[lookups] * block[columns];
    const int64_t issues = block[lookups] * (miss_issues + hit_issues / parts[table_rows]) +
                           2 * results * size / machine.vector.bytes_per_issue;
    const int64_t cycles = received / machine.exchange.bytes_per_cycle + issues;
    return BlockCost{static_cast<double>(cycles) + combining_cycles(machine, parts[table_rows], results, size) +
                         tile_charge * static_cast<double>(element_count(parts)),
                     received + 2 * results * size};
  };
}

/// A matmul wants the table's rows as its features and its columns as the depth, so a cell is stored by columns.
std::optional<Layout> tied_work(const Planning& planning, const View& table, int64_t count, int64_t memory) {
  const Machine& machine = planning.machine;
  const int64_t size = size_of(table.type);
  const Shape granules = {machine.matrix.columns, count, machine.matrix.depth_bytes / size};
  const Shape box = {table.shape[0], count, table.shape[1]};
  // The matmul, which is taken to have a row for each lookup, combines partial sums if the columns are cut.
  const auto with_matmul = [&, own = costs(machine, size)](const Shape& block, const Shape& parts) {
    BlockCost cost = own(block, parts);
    cost.cycles += combining_cycles(machine, parts[columns], count * block[table_rows], sizeof(float));
    return cost;
  };
  Layout work = Layout::blocked(box, search_blocks(box, granules, machine.chip.tiles, memory, with_matmul),
                                {columns, lookups, table_rows});
  if (const auto held = planning.storage.layout_of(table)) {
    const Shape order = held->order[0] == 0 ? Shape{table_rows, lookups, columns} : Shape{columns, lookups, table_rows};
    work = {{held->cuts[0], {0, count}, held->cuts[1]}, order, held->tiles};
  }
  const Shape block = work.blocks();
  // In a cell that is stored by columns, the number of rows is a stride, for which the vector unit has 16 bits.
  const bool fits =
      2 * count * block[columns] * size <= memory && block[table_rows] <= std::numeric_limits<int16_t>::max();
  return fits && work.cuts[table_rows] == even_cuts(box[table_rows], block[table_rows]) &&
                 work.cuts[columns] == even_cuts(box[columns], block[columns])
             ? std::optional(work)
             : std::nullopt;
}

Layout choose_work(const Planning& planning, const Gather& gather, const View& table, int64_t count) {
  const Machine& machine = planning.machine;
  const int64_t size = size_of(table.type);
  const auto allowed = static_cast<int64_t>(gather.memory_proportion * static_cast<double>(machine.tile.memory));
  const int64_t memory = allowed > 0 ? allowed : planning.memory.working_bytes();
  if (auto work = gather.tied ? tied_work(planning, table, count, memory) : std::nullopt) return *work;
  const Shape box = {table.shape[0], count, table.shape[1]};
  return Layout::blocked(
      box, search_blocks(box, {1, 1, run_bytes / size}, machine.chip.tiles, memory, costs(machine, size)), all_axes(3));
}

}  // namespace

int64_t gather_footprint(const Machine& machine, const TensorType& table, int64_t count) {
  const int64_t size = size_of(table.type);
  return least_bytes({table.shape[0], count, table.shape[1]}, {1, 1, run_bytes / size}, machine.chip.tiles,
                     costs(machine, size));
}

NodePlan plan(const Planning& planning, const Node& node, const Gather& gather) {
  const View table = planning.input(node, 0);
  Task task{choose_work(planning, gather, table, node.type.shape[0])};
  const Layout& work = task.work;
  const bool by_columns = work.order[0] == columns;
  planning.fetch(task, table, {Need::along(work, table_rows), Need::along(work, columns)},
                 by_columns ? Shape{1, 0} : Shape{0, 1});
  if (table.storage) planning.storage.notes(*table.storage).tied |= gather.tied;
  planning.fetch(task, planning.input(node, 1), {Need::along(work, lookups)}, all_axes(1));
  return compute_and_combine(planning, std::move(task), table.type, all_axes(3));
}

}  // namespace ipusim::compiler
