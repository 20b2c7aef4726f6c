// Exchanges have fixed patterns, so each tile gets all the updates for its columns, and applies those to its own rows.

#include "compiler/lower/checks.hpp"
#include "compiler/lower/operations.hpp"
#include "compiler/lower/row_indices.hpp"

namespace ipusim::compiler {

void lower(const Lowering& lowering, const Node& node, const Scatter& scatter, const NodePlan& plan) {
  const Task& task = plan.tasks[0];
  const Layout& work = task.work;
  const int64_t count = task.operands[2].view.shape[0];
  const int64_t size = size_of(node.type.type);
  const std::vector<Place> tables = fetch(lowering, task, 0);
  const std::vector<Place> indices = fetch(lowering, task, 1);
  const std::vector<Place> rows = fetch(lowering, task, 2);

  const std::vector<Place>& result = lowering.result(task);
  const LabelId label = index_label(lowering, node, node.type.shape[0]);
  const bool replaces = scatter.op == ScalarOp::cast;
  const isa::ElementType type = replaces ? bits_type(size) : element_type(node.type.type);
  const isa::VectorOp fold =
      replaces ? isa::VectorOp::imove : info_of(scatter.op).instruction(is_float(node.type.type));
  const Checks checks = checks_of(lowering, node, scatter.op);
  std::vector<Vertex> vertices;
  for (size_t cell = 0; cell < work.cells(); ++cell) {
    const Shape extents = work.extents(cell);
    const auto word = [](int64_t value) { return static_cast<uint32_t>(value); };
    // Every worker reads all the indices, which only pays if there is much to copy or fold.
    constexpr int64_t least_elements = 32;
    const auto split =
        WorkerSplit::along(lowering.machine, isa::SliceAxis::rows, extents[0], ceil_div(least_elements, extents[1]), 1);
    Vertex& vertex = vertices.emplace_back(Vertex{work.tiles[cell], "scatter_rows", word(split.workers)});
    vertex.append(abi::ScatterRows{word(split.share), row_indices(work, cell, scatter.wraps, label), word(count),
                                   word(extents[1] * size)});
    vertex.refer(offsetof(abi::ScatterRows, lookup.indices), indices[cell]);

    isa::VectorOperation operation{.op = isa::VectorOp::imove, .rows = word(extents[0]), .columns = word(extents[1])};
    append_operation(vertex, operation, VectorArgument::dense(result[cell], bits_type(size), extents[1]),
                     std::array{VectorArgument::dense(tables[cell], bits_type(size), extents[1])});
    operation.op = fold;
    checks.apply_to(operation);
    const auto total = VectorArgument::dense(result[cell], type, extents[1]);
    append_operation(vertex, operation, total, std::array{VectorArgument::dense(rows[cell], type, 0), total});
  }
  lowering.builder.compute(task, std::move(vertices));
}

}  // namespace ipusim::compiler
