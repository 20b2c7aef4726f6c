// Exchanges have fixed patterns, so a run-time index selects locally: each tile looks the indices up in its own rows of
// the table, gives zeros for the others, and the tiles' results are joined bit by bit.

#include "compiler/lower/operations.hpp"
#include "compiler/lower/row_indices.hpp"
#include "spec/program_abi.hpp"

namespace ipusim::compiler {

void lower(const Lowering& lowering, const Node& node, const Gather& gather, const NodePlan& plan) {
  const Task& task = plan.tasks[0];
  const Layout& work = task.work;
  const int64_t size = size_of(node.type.type);
  const isa::ElementType bits = bits_type(size);
  const bool by_columns = task.operands[0].order[0] == 1;
  const std::vector<Place> rows = fetch(lowering, task, 0);
  const std::vector<Place> indices = fetch(lowering, task, 1);
  const std::vector<Place>& partials = lowering.result(task);
  const LabelId label = index_label(lowering, node, work.shape()[GatherAxes::table_rows]);
  std::vector<Vertex> vertices;
  for (size_t cell = 0; cell < work.cells(); ++cell) {
    const Shape extents = work.extents(cell);
    const int64_t lookups = extents[GatherAxes::lookups];
    const int64_t columns = extents[GatherAxes::columns];
    const auto word = [](int64_t value) { return static_cast<uint32_t>(value); };
    const auto split = WorkerSplit::along(lowering.machine, isa::SliceAxis::rows, lookups, 1, 1);
    Vertex& vertex = vertices.emplace_back(Vertex{work.tiles[cell], "gather_rows", word(split.workers)});
    vertex.append(abi::GatherRows{.share = word(split.share),
                                  .lookup = row_indices(work, cell, gather.wraps, label),
                                  .row_step = word(by_columns ? size : columns * size),
                                  .column_step = word(by_columns ? extents[GatherAxes::table_rows] : 1)});
    vertex.refer(offsetof(abi::GatherRows, lookup.indices), indices[cell]);
    vertex.refer(offsetof(abi::GatherRows, table), rows[cell]);
    append_operation(vertex, {.op = isa::VectorOp::imove, .rows = word(lookups), .columns = word(columns)},
                     VectorArgument::dense(partials[cell], bits, columns), std::array{VectorArgument::immediate(0)});
  }
  lowering.builder.compute(task, std::move(vertices));
  combine_partials(lowering, plan, {isa::VectorOp::ior, bits});
}

}  // namespace ipusim::compiler
