// Each tile gets all the updates for its groups and columns, and applies those that name its own rows.

#include "compiler/lower/checks.hpp"
#include "compiler/lower/index_label.hpp"
#include "compiler/lower/operations.hpp"
#include "compiler/plan/indexing.hpp"

namespace ipusim::compiler {

void lower(const Lowering& lowering, const Node& node, const Scatter& scatter, const NodePlan& plan) {
  const Task& task = plan.tasks[0];
  const Layout& work = task.work;
  const IndexedShape shape = indexed_shape(lowering.module, node);
  const std::vector<Place> old_tables = fetch(lowering, task, 0);
  const std::vector<Place> indices = fetch(lowering, task, 1);
  const std::vector<Place> updates = fetch(lowering, task, 2);
  const std::vector<Place>& tables = lowering.result(task);

  const LabelId label = index_label(lowering, node, shape.rows());
  const bool replaces = scatter.op == ScalarOp::cast;
  const isa::ElementType type = replaces ? bits_type(shape.element_size) : element_type(node.type.type);
  const isa::VectorOp fold =
      replaces ? isa::VectorOp::imove : info_of(scatter.op).instruction(is_float(node.type.type));
  const Checks checks = checks_of(lowering, node, scatter.op);
  std::vector<Vertex> vertices;
  for (size_t cell = 0; cell < work.cells(); ++cell) {
    if (!task.overwrites) {
      const int64_t elements = element_count(work.extents(cell));
      const isa::ElementType bits = bits_type(shape.element_size);
      VectorChain copy(lowering.machine, work.tiles[cell], 1, elements);
      copy.add(isa::VectorOp::imove, VectorArgument::dense(tables[cell], bits, elements),
               std::array{VectorArgument::dense(old_tables[cell], bits, elements)});
      vertices.push_back(copy.finish());
    }
    const RowLoops loops = RowLoops::of(shape, work.extents(cell), work.order, shape.lookups).value();
    const IndexedRows rows(lowering.machine, shape, loops, IndexedRows::Direction::scatter);
    std::optional<Place> links;
    if (rows.link_bytes() > 0) links = Place{lowering.builder.buffer(work.tiles[cell], rows.link_bytes())};
    rows.append_to(vertices, work.tiles[cell],
                   {tables[cell], indices[cell], updates[cell], work.origin(cell)[scatter.axis], scatter.wraps, label,
                    fold, type, checks, links});
  }
  lowering.builder.compute(task, std::move(vertices));
}

}  // namespace ipusim::compiler
