#include "compiler/lower/operations.hpp"

namespace ipusim::compiler {
namespace {

void multiply(const Lowering& lowering, const Task& task, const ProductForm& form) {
  const Layout& work = task.work;
  std::vector<Place> streamed = fetch(lowering, task, 0);
  std::vector<Place> held = fetch(lowering, task, 1);
  if (form.transposed) std::swap(streamed, held);
  const std::vector<Place>& sums = lowering.result(task);
  const bool accumulates = form.first[ContractionShape::channel_axis] > 0;
  Shape first_sum = form.first;
  first_sum[ContractionShape::channel_axis] = 0;
  std::vector<Vertex> vertices;
  int64_t products = 0;
  for (size_t cell = 0; cell < work.cells(); ++cell) {
    const Shape extents = work.extents(cell);
    const Shape part = form.part_of_cell(extents);
    if (element_count(part) == 0) continue;
    products += element_count(part);
    const int64_t skipped = offset_of(first_sum, dense_strides(extents, work.order)) * size_of(form.shape.form.sums);
    vertices.push_back(form.nest(lowering.machine, part)
                           .vertex(work.tiles[cell], streamed[cell], held[cell], sums[cell] + skipped, accumulates));
  }
  lowering.builder.compute(task, std::move(vertices), 2 * products * element_count(form.shape.kernel));
}

}  // namespace

void lower(const Lowering& lowering, const Node& node, const Contraction& /*contraction*/, const NodePlan& plan) {
  for (const Task& task : plan.tasks) {
    if (const auto* form = std::get_if<ProductForm>(&task.form)) {
      multiply(lowering, task, *form);
    } else {
      fold_partials(lowering, task, {isa::VectorOp::fadd, element_type(node.type.type)});
    }
  }
}

}  // namespace ipusim::compiler
