// Exchanges have fixed patterns, so a run-time index selects locally: each tile looks the indices up in its own rows of
// the table, gives zeros for the others, and the tiles' results are joined bit by bit.

#include <fmt/core.h>

#include "compiler/lower/block_search.hpp"
#include "compiler/lower/operations.hpp"
#include "compiler/lower/vector_chain.hpp"
#include "spec/program_abi.hpp"

namespace ipusim::compiler {
namespace {

enum Axis { table_rows, lookups, columns };

Shape plan_blocks(const Lowering& lowering, const Shape& box, int64_t size) {
  constexpr int64_t miss_issues = 7;
  constexpr int64_t hit_issues = 12;
  constexpr int64_t run_bytes = 32;
  const Machine& machine = lowering.machine();
  const auto cost = [&](const Shape& block, const Shape& parts) {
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
  return search_blocks(box, {1, 1, run_bytes / size}, machine.chip.tiles, lowering.builder.working_bytes(), cost);
}

}  // namespace

Storage lower(const Lowering& lowering, const Node& node, const Gather& /*gather*/) {
  const View table = lowering.input(node, 0);
  const int64_t size = size_of(table.type);
  const isa::ElementType bits = size == 4   ? isa::ElementType::i32
                                : size == 2 ? isa::ElementType::u16
                                            : isa::ElementType::u8;
  const Shape box = joined({{table.shape[0]}, node.type.shape});
  const Layout work = Layout::blocked(box, plan_blocks(lowering, box, size), all_axes(3));
  const auto rows =
      fetch(lowering, table, work, {Need::along(work, table_rows), Need::along(work, columns)}, all_axes(2));
  const auto indices = fetch(lowering, lowering.input(node, 1), work, {Need::along(work, lookups)}, all_axes(1));

  Layout layout = work;
  layout.cuts[table_rows] = even_cuts(work.parts()[table_rows], 1);
  Storage partials = lowering.storage.allocate(table.type, std::move(layout));
  const LabelId label =
      lowering.builder.add_label(fmt::format("'{}', which indexes an axis of {}", node.label, table.shape[0]));
  std::vector<Vertex> vertices;
  for (size_t cell = 0; cell < work.cells(); ++cell) {
    const Shape extents = work.extents(cell);
    const auto word = [](int64_t value) { return static_cast<uint32_t>(value); };
    const auto split = WorkerSplit::along(lowering.machine(), isa::SliceAxis::rows, extents[lookups], 1, 1);
    Vertex& vertex = vertices.emplace_back(Vertex{work.tiles[cell], "gather_rows", word(split.workers)});
    vertex.append(abi::GatherRows{.share = word(split.share),
                                  .table_rows = word(box[table_rows]),
                                  .first_row = word(work.origin(cell)[table_rows]),
                                  .rows = word(extents[table_rows]),
                                  .row_bytes = word(extents[columns] * size),
                                  .label = label});
    vertex.refer(offsetof(abi::GatherRows, indices), indices[cell]);
    vertex.refer(offsetof(abi::GatherRows, table), rows[cell]);
    append_operation(
        vertex, {.op = isa::VectorOp::imove, .rows = word(extents[lookups]), .columns = word(extents[columns])},
        VectorArgument::dense(partials.places[cell], bits, extents[columns]), std::array{VectorArgument::immediate(0)});
  }
  partials.ready = lowering.builder.compute(std::move(vertices));
  return combine_partials(lowering, std::move(partials), {isa::VectorOp::ior, bits});
}

}  // namespace ipusim::compiler
