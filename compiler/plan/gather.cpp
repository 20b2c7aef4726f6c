// Each tile looks the indices up in its own rows of the table and gives zeros for the others, and the tiles' results
// are joined bit by bit. The work has the table's rows as axis 0, and then the axes of the result.

#include "compiler/plan/indexing.hpp"
#include "compiler/plan/operations.hpp"

namespace ipusim::compiler {
namespace {

/// How many of the tiles that hold the partial results for a block share out their joining. Each message takes a
/// descriptor at both ends, so none is made so short that those would rival it in size.
int64_t joining_tiles(int64_t parts, int64_t block_bytes) {
  constexpr int64_t shortest_message = 128;
  return std::clamp<int64_t>(block_bytes / shortest_message, 1, parts);
}

/// The cost of joining so many partial results for each block. Its bytes are those that a tile receives and keeps.
IndexedCost joining_cost(const Machine& machine, int64_t parts, int64_t block_bytes, int64_t tiles) {
  if (parts == 1) return {0, 0};
  const int64_t piece = ceil_div(block_bytes, joining_tiles(parts, block_bytes));
  const Traffic traffic = contiguous_traffic(machine, parts * piece, parts);
  const int64_t issues = parts * ceil_div(piece, machine.vector.bytes_per_issue * machine.tile.workers);
  return {exchange_cycles(machine, traffic, tiles) +
              static_cast<double>(machine.tile.workers * (machine.vector.start_issues + issues)),
          (parts + 1) * piece + static_cast<int64_t>(traffic.code_bytes)};
}

/// What a gather costs if its table is already where the block needs it.
IndexedCost lookup_cost(const Machine& machine, const IndexedShape& shape, const IndexedBlock& block,
                        const Traffic& traffic = {}) {
  const int64_t list_bytes = block.list_elements() * shape.element_size;
  // Whoever reads a whole row of the result gets a message from each part of it.
  const int64_t reading = block.column_parts * machine.exchange.descriptor_cycles;
  const IndexedCost joining = joining_cost(machine, block.row_parts, list_bytes, block.cells());
  return {exchange_cycles(machine, traffic + index_traffic(machine, block), block.cells()) +
              IndexedRows(machine, shape, block.loops, IndexedRows::Direction::gather).cycles() + joining.cycles +
              static_cast<double>(reading),
          list_bytes + std::max(block.index_bytes(), joining.bytes)};
}

/// The cost if the table has to be fetched, from cells of `source_bytes`.
IndexedCost fetching_cost(const Machine& machine, const IndexedShape& shape, const IndexedBlock& block,
                          int64_t source_bytes) {
  Traffic traffic = table_traffic(machine, shape, block);
  traffic.sending = contiguous_traffic(machine, source_bytes, 1).sending;
  IndexedCost cost = lookup_cost(machine, shape, block, traffic);
  cost.bytes += block.table_elements() * shape.element_size;
  return cost;
}

class GatherPlanner {
 public:
  GatherPlanner(const Planning& planning, const Node& node, const Gather& gather)
      : planning_(planning), machine_(planning.machine), gather_(gather), shape_(indexed_shape(planning.module, node)) {
    const auto allowed = static_cast<int64_t>(gather.memory_proportion * static_cast<double>(machine_.tile.memory));
    search_ = {machine_.chip.tiles, allowed > 0 ? allowed : planning.memory.working_bytes(), shape_.list_order};
  }

  /// The layout that serves this gather best, for a table that has none yet. One that is also `multiplied` by is spread
  /// over all the tiles, as the product takes as long as its fullest tile does.
  [[nodiscard]] Layout for_new_table(bool loaded, bool multiplied = false) const {
    if (auto layout = gather_.tied && shape_.table.size() == 2 && shape_.axis == 0 ? tied_layout() : std::nullopt)
      return *layout;
    // Weights add up over a whole model, so each is spread more thinly than a temporary needs to be.
    const int64_t small_bytes = multiplied ? 0 : loaded ? planning_.memory.imbalance_bytes() : search_.memory / 4;
    const IndexedChoice choice = search_indexed(shape_, search_, [&](const IndexedBlock& block) {
      IndexedCost cost = lookup_cost(machine_, shape_, block);
      cost.uneven_bytes = uneven_bytes(machine_, shape_, block, small_bytes);
      return cost;
    });
    return Layout::blocked(shape_.table, choice.block.table, search_.table_order);
  }

  /// The work: on the table's own cells, unless fetching the table is better.
  [[nodiscard]] Layout for_table(const View& table) const {
    IndexedSearch search = search_;
    search.cuts_lookups = true;
    if (table.repeats(shape_.axis)) {
      // All the rows are the same, so a tile needs only one.
      search.cuts_rows = false;
      const auto cost_of = [&](const IndexedBlock& block) { return lookup_cost(machine_, shape_, block); };
      return work_of(search_indexed(shape_, search, cost_of).block, search.table_order);
    }
    const std::optional<Layout> held = planning_.storage.layout_of(table);
    const int64_t source_bytes = held ? element_count(held->blocks()) * shape_.element_size : 0;
    const IndexedChoice moved = search_indexed(shape_, search, [&](const IndexedBlock& block) {
      return fetching_cost(machine_, shape_, block, source_bytes);
    });
    if (const auto block = held ? IndexedBlock::of(shape_, *held) : std::nullopt; held && block) {
      const IndexedCost cost = lookup_cost(machine_, shape_, *block);
      if (std::pair(cost.excess(search.memory), cost.cycles) <=
          std::pair(moved.cost.excess(search.memory), moved.cost.cycles))
        return work_on(*held);
    }
    return work_of(moved.block, search.table_order);
  }

 private:
  /// A matmul wants the table's rows as its features and its columns as the depth, so a cell is stored by columns.
  [[nodiscard]] std::optional<Layout> tied_layout() const {
    IndexedSearch search = search_;
    search.table_order = {1, 0};
    search.row_granule = search.column_granule = machine_.matrix.depth_bytes / shape_.element_size;
    // The matmul, which is taken to have a row for each lookup, combines partial sums if the columns are cut.
    const IndexedChoice choice = search_indexed(shape_, search, [&](const IndexedBlock& block) {
      IndexedCost cost = fetching_cost(machine_, shape_, block, 0);
      const int64_t sums = shape_.lookups * block.table[0] * size_of(DataType::float32);
      cost.cycles += joining_cost(machine_, block.column_parts, sums, block.cells()).cycles;
      return IndexedCost{cost.cycles, lookup_cost(machine_, shape_, block).bytes};
    });
    if (choice.cost.bytes > search.memory) return std::nullopt;
    return Layout::blocked(shape_.table, choice.block.table, search.table_order);
  }

  /// The work's order has the table's, with the lookups just inside the rows.
  [[nodiscard]] Shape work_order(const Shape& table_order) const {
    Shape order;
    for (const int64_t axis : table_order) {
      if (axis == static_cast<int64_t>(shape_.axis)) order.push_back(0);
      order.push_back(axis + 1);
    }
    return order;
  }

  [[nodiscard]] Layout work_of(const IndexedBlock& block, const Shape& table_order) const {
    Shape extents = joined({{shape_.rows()}, shape_.table});
    Shape blocks = joined({{block.loops.rows.count}, block.table});
    extents[1 + shape_.axis] = shape_.lookups;
    blocks[1 + shape_.axis] = block.loops.lookups.count;
    return Layout::blocked(extents, blocks, work_order(table_order));
  }

  /// The work whose cells are those of a table's layout.
  [[nodiscard]] Layout work_on(const Layout& table) const {
    Shape axes = joined({{static_cast<int64_t>(shape_.axis)}, all_axes(table.rank())});
    axes[1 + shape_.axis] = -1;
    Layout work = table.select(axes);
    work.cuts[1 + shape_.axis] = {0, shape_.lookups};
    work.order = work_order(table.order);
    return work;
  }

  const Planning& planning_;
  const Machine& machine_;
  const Gather& gather_;
  IndexedShape shape_;
  IndexedSearch search_{};
};

/// The order of the table's axes in a cell of the work.
Shape table_order_in(const Layout& work) {
  Shape order;
  for (const int64_t axis : work.order) {
    if (axis > 0) order.push_back(axis - 1);
  }
  return order;
}

/// The n-th piece of a block is joined on the tile of that block's n-th partial result.
Task join_partials(const Planning& planning, StorageId id) {
  const TensorType type = planning.storage[id].type;
  const Layout partials = planning.storage[id].layout.value();
  const int64_t parts = type.shape[0];
  const FoldForm form{part_of(partials.order, 1), {0}};
  Shape piece = partials.blocks();
  piece = outer_blocks(piece, form.kept, joining_tiles(parts, element_count(piece) * size_of(type.type)));
  std::vector<Cuts> blocks = partials.cuts;
  blocks[0] = {0, 1};
  Subdivision finer(blocks, piece);
  Layout result{std::move(finer.cuts), partials.order};
  for (const Subdivision::Piece& each : finer.pieces)
    result.tiles.push_back(partials.tiles[each.index * (partials.cells() / parts) + each.cell]);

  Task task{.work = result, .form = form};
  task.work.cuts[0] = {0, parts};
  planning.fetch(task, View::of(id, type));
  planning.compute(task, type.type, std::move(result));
  return task;
}

}  // namespace

IndexedCost gather_estimate(const Machine& machine, const IndexedShape& shape, int64_t memory) {
  // A table that is spread evenly is where it would be anyway, and only what a tile holds beyond that counts.
  const auto cost_of = [&](const IndexedBlock& block) {
    IndexedCost cost = lookup_cost(machine, shape, block);
    cost.bytes += uneven_bytes(machine, shape, block, 0);
    return cost;
  };
  return search_indexed(shape, {machine.chip.tiles, memory, shape.list_order, true, true}, cost_of).cost;
}

Layout table_layout(const Planning& planning, const Node& user, const Gather& gather) {
  return GatherPlanner(planning, user, gather).for_new_table(false);
}

NodePlan plan(const Planning& planning, const Node& node, const Gather& gather) {
  const View table = planning.input(node, 0);
  const GatherPlanner planner(planning, node, gather);
  if (planning.storage.free_copies(table) > 0) {
    const bool loaded = !table.storage || planning.storage[*table.storage].loaded;
    const bool multiplied =
        loaded && table.storage && product_reading(planning, *table.storage, planning.module.nodes.size());
    planning.storage.place_like(table, planner.for_new_table(loaded, multiplied));
  }
  Task task{planner.for_table(table)};
  const Layout& work = task.work;
  std::vector<Need> needs;
  for (size_t axis = 0; axis < table.shape.size(); ++axis) needs.push_back(Need::along(work, 1 + axis));
  needs[gather.axis] = table.repeats(gather.axis) ? Need::whole(1) : Need::along(work, 0);
  planning.fetch(task, table, needs, table_order_in(work));
  if (table.storage) planning.storage.notes(*table.storage).tied |= gather.tied;
  fetch_indices(planning, task, node, needs, Need::along(work, 1 + gather.axis));

  Layout partials{work.cuts, {0}, work.tiles};
  partials.cuts[0] = even_cuts(work.parts()[0], 1);
  const IndexedShape shape = indexed_shape(planning.module, node);
  for (const int64_t axis : shape.list_order) partials.order.push_back(axis + 1);
  planning.compute(task, table.type, std::move(partials));
  std::vector<Task> tasks;
  tasks.push_back(std::move(task));
  if (tasks[0].work.parts()[0] > 1) tasks.push_back(join_partials(planning, tasks[0].result.value()));
  return NodePlan::of(std::move(tasks));
}

}  // namespace ipusim::compiler
