#include "compiler/plan/indexing.hpp"

#include <algorithm>
#include <utility>

namespace ipusim::compiler {
namespace {

/// Numbers of parts to try for an axis: all the small ones, then others about an eighth apart, and then `most`.
std::vector<int64_t> part_counts(int64_t most) {
  std::vector<int64_t> counts;
  for (int64_t parts = 1; parts < most; parts += 1 + parts / 8) counts.push_back(parts);
  counts.push_back(most);
  return counts;
}

/// The table's blocks with the rows uncut, in at most so many parts.
Shape column_blocks(const IndexedShape& shape, int64_t parts, int64_t granule) {
  Shape blocks = outer_blocks(shape.table, joined({shape.group_axes, shape.column_axes}), parts);
  const auto last = static_cast<int64_t>(blocks.size()) - 1;
  if (!shape.column_axes.empty() && shape.column_axes.back() == last)
    blocks[last] = std::min(round_up(blocks[last], granule), shape.table[last]);
  return blocks;
}

class IndexedSearcher {
 public:
  IndexedSearcher(const IndexedShape& shape, const IndexedSearch& search,
                  const std::function<IndexedCost(const IndexedBlock&)>& cost)
      : shape_(shape), search_(search), cost_(cost) {}

  IndexedChoice run(int64_t granule) {
    // Cutting the columns to leave room for each number of row parts finds the cuts that use nearly every tile.
    std::vector<int64_t> counts = part_counts(search_.tiles);
    for (const int64_t row_parts : part_counts(search_.tiles)) counts.push_back(search_.tiles / row_parts);
    std::ranges::sort(counts);
    Shape previous;
    for (const int64_t parts : counts) {
      const Shape blocks = column_blocks(shape_, parts, granule);
      if (std::exchange(previous, blocks) != blocks) try_columns(blocks);
    }
    return best_.value();
  }

 private:
  void try_columns(const Shape& blocks) {
    IndexedBlock block{blocks};
    for (size_t axis = 0; axis < blocks.size(); ++axis)
      block.column_parts *= ceil_div(shape_.table[axis], blocks[axis]);
    const int64_t tiles = search_.tiles / block.column_parts;
    for (const int64_t row_parts : part_counts(search_.cuts_rows ? std::min(tiles, shape_.rows()) : 1)) {
      int64_t& rows = block.table[shape_.axis];
      rows = std::min(round_up(ceil_div(shape_.rows(), row_parts), search_.row_granule), shape_.rows());
      block.row_parts = ceil_div(shape_.rows(), rows);
      const auto loops = RowLoops::of(shape_, block.table, search_.table_order, shape_.lookups);
      if (!loops) continue;
      block.loops = *loops;
      const int64_t most = search_.cuts_lookups ? std::min(tiles / block.row_parts, shape_.lookups) : 1;
      for (int64_t parts = most; parts > 0; parts /= 2) {
        block.loops.lookups.count = ceil_div(shape_.lookups, parts);
        block.lookup_parts = ceil_div(shape_.lookups, block.loops.lookups.count);
        consider(block);
      }
    }
  }

  void consider(const IndexedBlock& block) {
    const IndexedCost cost = cost_(block);
    const auto score = [&](const IndexedCost& of) { return std::pair(of.excess(search_.memory), of.cycles); };
    if (!best_ || score(cost) < score(best_->cost)) best_ = IndexedChoice{block, cost};
  }

  const IndexedShape& shape_;
  const IndexedSearch& search_;
  const std::function<IndexedCost(const IndexedBlock&)>& cost_;
  std::optional<IndexedChoice> best_;
};

}  // namespace

IndexedShape indexed_shape(const Module& module, const Node& node) {
  const auto* gather = node.as<Gather>();
  return {module.nodes[node.inputs[0]].type, module.nodes[node.inputs[1]].type.shape,
          gather != nullptr ? gather->axis : std::get<Scatter>(node.op).axis};
}

std::optional<IndexedBlock> IndexedBlock::of(const IndexedShape& shape, const Layout& table) {
  const auto loops = RowLoops::of(shape, table.blocks(), table.order, shape.lookups);
  if (!loops) return std::nullopt;
  // An axis that a smaller cell has less of may leave a gap that the largest does not have.
  for (size_t cell = 0; cell < table.cells(); ++cell) {
    if (!RowLoops::of(shape, table.extents(cell), table.order, shape.lookups)) return std::nullopt;
  }
  const int64_t row_parts = table.parts()[shape.axis];
  return IndexedBlock{table.blocks(), *loops, row_parts, 1, std::ssize(table.tiles) / row_parts};
}

IndexedChoice search_indexed(const IndexedShape& shape, const IndexedSearch& search,
                             const std::function<IndexedCost(const IndexedBlock&)>& cost) {
  constexpr int64_t run_bytes = 32;
  IndexedSearcher searcher(shape, search, cost);
  if (search.column_granule > 0) return searcher.run(search.column_granule);
  const IndexedChoice wide = searcher.run(run_bytes / shape.element_size);
  return wide.cost.excess(search.memory) == 0 ? wide : searcher.run(1);
}

Traffic index_traffic(const Machine& machine, const IndexedBlock& block) {
  return contiguous_traffic(machine, block.index_bytes(), 1, block.row_parts);
}

Traffic table_traffic(const Machine& machine, const IndexedShape& shape, const IndexedBlock& block) {
  return contiguous_traffic(machine, block.table_elements() * shape.element_size,
                            std::min(block.loops.rows.count, block.column_parts), block.lookup_parts);
}

int64_t uneven_bytes(const Machine& machine, const IndexedShape& shape, const IndexedBlock& block,
                     int64_t small_bytes) {
  const int64_t even = ceil_div(element_count(shape.table) * shape.element_size, machine.chip.tiles);
  return std::max<int64_t>(block.table_elements() * shape.element_size - std::max(even + even / 8, small_bytes), 0);
}

void fetch_indices(const Planning& planning, Task& task, const Node& node, std::vector<Need> table_needs,
                   Need lookups) {
  const IndexedShape shape = indexed_shape(planning.module, node);
  const View indices = planning.input(node, 1);
  if (indices.shape.size() == 1) return planning.fetch(task, indices, {std::move(lookups)}, {0});
  table_needs[shape.axis] = std::move(lookups);
  for (const int64_t axis : shape.column_axes) table_needs[axis] = Need::whole(1);
  planning.fetch(task, indices, std::move(table_needs),
                 joined({shape.column_axes, shape.group_axes, {static_cast<int64_t>(shape.axis)}}));
}

std::map<uint32_t, NodeId> first_users_as_tables(const Module& module) {
  std::map<uint32_t, NodeId> users;
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    if (node.as<Gather>() == nullptr && node.as<Scatter>() == nullptr) continue;
    if (const auto* read = module.nodes[node.inputs[0]].as<Read>()) users.emplace(read->variable, id);
  }
  return users;
}

Layout table_layout(const Planning& planning, const Node& user) {
  if (const auto* gather = user.as<Gather>()) return table_layout(planning, user, *gather);
  return table_layout(planning, user, std::get<Scatter>(user.op));
}

}  // namespace ipusim::compiler
