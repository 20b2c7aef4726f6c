#include "compiler/lower/operations.hpp"
#include "compiler/tile/matrix_nest.hpp"

namespace ipusim::compiler {

void lower(const Lowering& lowering, const Node& node, const Contraction& /*contraction*/, const NodePlan& plan) {
  const Task& task = plan.tasks[0];
  const Layout& work = task.work;
  const auto& shape = std::get<ContractionShape>(task.form);
  const std::vector<Place> inputs = fetch(lowering, task, 0);
  const std::vector<Place> weights = fetch(lowering, task, 1);
  const std::vector<Place>& sums = lowering.result(task);
  std::vector<Vertex> vertices;
  for (size_t cell = 0; cell < work.cells(); ++cell) {
    const MatrixNest nest(lowering.machine, shape, work.extents(cell));
    vertices.push_back(nest.vertex(work.tiles[cell], inputs[cell], weights[cell], sums[cell]));
  }
  lowering.builder.compute(task, std::move(vertices), 2 * element_count(work.shape()) * element_count(shape.kernel));
  combine_partials(lowering, plan, {isa::VectorOp::fadd, element_type(node.type.type)});
}

}  // namespace ipusim::compiler
