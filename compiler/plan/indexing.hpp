#pragma once

// What the planning of gathers and of scatters share. Exchanges have fixed patterns, so a run-time index selects
// locally: a tile reads the indices of its own groups, and acts on those that name its own rows of the table.

#include "compiler/plan/exchange_cost.hpp"
#include "compiler/plan/planning.hpp"
#include "compiler/tile/indexed_rows.hpp"

namespace ipusim::compiler {

/// The axes of a Gather or Scatter node.
IndexedShape indexed_shape(const Module& module, const Node& node);

/// The largest cell of a cut of the work.
struct IndexedBlock {
  Shape table;
  RowLoops loops;
  /// The parts into which the table's rows, the lookups, and all the other axes together are cut.
  int64_t row_parts = 1;
  int64_t lookup_parts = 1;
  int64_t column_parts = 1;

  /// The block of a table that keeps its layout, with all the lookups. There is none if the vertex cannot do it.
  static std::optional<IndexedBlock> of(const IndexedShape& shape, const Layout& table);

  [[nodiscard]] int64_t cells() const { return row_parts * lookup_parts * column_parts; }
  [[nodiscard]] int64_t row_elements() const { return loops.groups.count * loops.outer.count * loops.inner.count; }
  [[nodiscard]] int64_t table_elements() const { return loops.rows.count * row_elements(); }
  [[nodiscard]] int64_t list_elements() const { return loops.lookups.count * row_elements(); }
  [[nodiscard]] int64_t index_bytes() const { return loops.groups.count * loops.lookups.count * 4; }
};

struct IndexedCost {
  double cycles;
  /// The memory that the operation takes of a tile while it runs.
  int64_t bytes;
  /// The bytes by which a table that stays in this cut exceeds its fair share of a tile.
  int64_t uneven_bytes = 0;

  [[nodiscard]] int64_t excess(int64_t memory) const { return std::max<int64_t>(bytes - memory, 0) + uneven_bytes; }
};

/// The cuts that a search may choose from.
struct IndexedSearch {
  int64_t tiles;
  int64_t memory;
  /// The order in which a cell stores the table's axes.
  Shape table_order;
  bool cuts_rows = true;
  bool cuts_lookups = false;
  int64_t row_granule = 1;
  /// If this is 0, rows are cut into runs of 32 bytes or more unless only shorter runs fit. Each run costs whoever
  /// reads the whole row a descriptor, which holds memory for as long as the program is loaded.
  int64_t column_granule = 0;
};

struct IndexedChoice {
  IndexedBlock block;
  IndexedCost cost;
};

/// The block with the fewest cycles among those with the least excess over the memory.
IndexedChoice search_indexed(const IndexedShape& shape, const IndexedSearch& search,
                             const std::function<IndexedCost(const IndexedBlock&)>& cost);

/// The traffic that brings a block its indices, and that which brings it its part of the table.
Traffic index_traffic(const Machine& machine, const IndexedBlock& block);
Traffic table_traffic(const Machine& machine, const IndexedShape& shape, const IndexedBlock& block);

/// For a table that is to stay in a block's cut: `IndexedCost::uneven_bytes`. A cell of `small_bytes` is always fair.
int64_t uneven_bytes(const Machine& machine, const IndexedShape& shape, const IndexedBlock& block, int64_t small_bytes);

/// Adds a node's indices to a task. `table_needs` are those of the table, and `lookups` is the need along the list.
void fetch_indices(const Planning& planning, Task& task, const Node& node, std::vector<Need> table_needs, Need lookups);

/// For each variable that is the table of a gather or scatter, the first such node.
std::map<uint32_t, NodeId> first_users_as_tables(const Module& module);

/// The layout in which a variable best serves a gather or scatter whose table it is.
Layout table_layout(const Planning& planning, const Node& user);
Layout table_layout(const Planning& planning, const Node& user, const Gather& gather);
Layout table_layout(const Planning& planning, const Node& user, const Scatter& scatter);

/// The best plans that need at most `memory` of a tile, or else the least memory, whatever the operands' layouts.
IndexedCost gather_estimate(const Machine& machine, const IndexedShape& shape, int64_t memory);
IndexedCost scatter_estimate(const Machine& machine, const IndexedShape& shape, int64_t memory);

}  // namespace ipusim::compiler
