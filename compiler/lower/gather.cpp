// Exchanges have fixed patterns, so a run-time index selects locally: each tile looks the indices up in its own rows of
// the table, gives zeros for the others, and the tiles' results are joined bit by bit.

#include "compiler/lower/block_search.hpp"
#include "compiler/lower/footprint.hpp"
#include "compiler/lower/operations.hpp"
#include "compiler/lower/row_indices.hpp"
#include "compiler/lower/vector_chain.hpp"
#include "spec/program_abi.hpp"

namespace ipusim::compiler {
namespace {

enum Axis { table_rows, lookups, columns };

constexpr int64_t run_bytes = 32;

BlockCosts costs(const Machine& machine, int64_t size) {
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
std::optional<Layout> tied_work(const Lowering& lowering, const View& table, int64_t count, int64_t memory) {
  const Machine& machine = lowering.machine();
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
  if (const auto held = lowering.storage.layout_of(table)) {
    work = {{held->cuts[0], {0, count}, held->cuts[1]}, {2 * held->order[0], lookups, 2 * held->order[1]}, held->tiles};
  }
  const Shape block = work.blocks();
  const bool fits =
      2 * count * block[columns] * size <= memory && block[table_rows] <= std::numeric_limits<int16_t>::max();
  return fits && work.cuts[table_rows] == even_cuts(box[table_rows], block[table_rows]) &&
                 work.cuts[columns] == even_cuts(box[columns], block[columns])
             ? std::optional(work)
             : std::nullopt;
}

Layout plan(const Lowering& lowering, const Gather& gather, const View& table, int64_t count) {
  const Machine& machine = lowering.machine();
  const int64_t size = size_of(table.type);
  const auto allowed = static_cast<int64_t>(gather.memory_proportion * static_cast<double>(machine.tile.memory));
  const int64_t memory = allowed > 0 ? allowed : lowering.builder.working_bytes();
  if (auto work = gather.tied ? tied_work(lowering, table, count, memory) : std::nullopt) return *work;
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

Storage lower(const Lowering& lowering, const Node& node, const Gather& gather) {
  const View table = lowering.input(node, 0);
  const int64_t size = size_of(table.type);
  const isa::ElementType bits = bits_type(size);
  const Layout work = plan(lowering, gather, table, node.type.shape[0]);
  const bool by_columns = work.order[0] == columns;
  const auto rows = fetch(lowering, table, work, {Need::along(work, table_rows), Need::along(work, columns)},
                          by_columns ? Shape{1, 0} : Shape{0, 1});
  if (Storage* stored = lowering.storage.storage_of(table)) stored->tied |= gather.tied;
  const auto indices = fetch(lowering, lowering.input(node, 1), work, {Need::along(work, lookups)}, all_axes(1));

  Layout layout = work;
  layout.order = all_axes(3);
  layout.cuts[table_rows] = even_cuts(work.parts()[table_rows], 1);
  Storage partials = lowering.storage.allocate(table.type, std::move(layout));
  const LabelId label = index_label(lowering, node, table.shape[0]);
  std::vector<Vertex> vertices;
  for (size_t cell = 0; cell < work.cells(); ++cell) {
    const Shape extents = work.extents(cell);
    const auto word = [](int64_t value) { return static_cast<uint32_t>(value); };
    const auto split = WorkerSplit::along(lowering.machine(), isa::SliceAxis::rows, extents[lookups], 1, 1);
    Vertex& vertex = vertices.emplace_back(Vertex{work.tiles[cell], "gather_rows", word(split.workers)});
    vertex.append(abi::GatherRows{.share = word(split.share),
                                  .lookup = row_indices(work, cell, gather.wraps, label),
                                  .row_step = word(by_columns ? size : extents[columns] * size),
                                  .column_step = word(by_columns ? extents[table_rows] : 1)});
    vertex.refer(offsetof(abi::GatherRows, lookup.indices), indices[cell]);
    vertex.refer(offsetof(abi::GatherRows, table), rows[cell]);
    append_operation(
        vertex, {.op = isa::VectorOp::imove, .rows = word(extents[lookups]), .columns = word(extents[columns])},
        VectorArgument::dense(partials.places[cell], bits, extents[columns]), std::array{VectorArgument::immediate(0)});
  }
  partials.ready = lowering.builder.compute(std::move(vertices));
  return combine_partials(lowering, std::move(partials), {isa::VectorOp::ior, bits});
}

}  // namespace ipusim::compiler
