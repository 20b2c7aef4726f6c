// Each tile looks the indices up in its own rows of the table and gives zeros for the others, and the tiles' results
// are joined bit by bit. The work has the table's rows as axis 0, and then the axes of the result.

#include <utility>

#include "compiler/lower/index_label.hpp"
#include "compiler/lower/operations.hpp"
#include "compiler/plan/indexing.hpp"

namespace ipusim::compiler {

void lower(const Lowering& lowering, const Node& node, const Gather& gather, const NodePlan& plan) {
  const Task& task = plan.tasks[0];
  const Layout& work = task.work;
  const IndexedShape shape = indexed_shape(lowering.module, node);
  const isa::ElementType bits = bits_type(shape.element_size);
  const bool has_one_row = task.operands[0].view.repeats(gather.axis);
  const bool combines = work.cuts[0].size() > 2;
  const std::vector<Place> tables = fetch(lowering, task, 0);
  const std::vector<Place> indices = fetch(lowering, task, 1);
  const std::vector<Place>& partials = lowering.result(task);
  const LabelId label = index_label(lowering, node, shape.rows());
  std::vector<Vertex> vertices;
  for (size_t cell = 0; cell < work.cells(); ++cell) {
    const Shape extents = work.extents(cell);
    Shape box = part_of(extents, 1);
    const int64_t lookups = std::exchange(box[gather.axis], has_one_row ? 1 : extents[0]);
    RowLoops loops = RowLoops::of(shape, box, task.operands[0].order, lookups).value();
    if (has_one_row) loops.rows = {extents[0], 0, 0};
    IndexedRows(lowering.machine, shape, loops, IndexedRows::Direction::gather)
        .append_to(vertices, work.tiles[cell],
                   {tables[cell], indices[cell], partials[cell], work.origin(cell)[0], gather.wraps, label,
                    isa::VectorOp::iand, bits});
  }
  lowering.builder.compute(task, std::move(vertices));
  if (combines) fold_partials(lowering, plan.tasks[1], {isa::VectorOp::ior, bits});
}

}  // namespace ipusim::compiler
