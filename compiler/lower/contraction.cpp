#include <map>

#include "compiler/lower/operations.hpp"

namespace ipusim::compiler {
namespace {

/// Gives each cell its box of one operand in the form that the matrix unit takes.
class UnitOperand {
 public:
  /// `parts` has, for the codes and for each parameter that is no literal, a place for every cell.
  UnitOperand(const Lowering& lowering, const ProductForm& form, size_t operand,
              std::span<const std::vector<Place>> parts)
      : lowering_(lowering), form_(form), operand_(operand), parts_(parts) {}

  /// Adds the vertices that convert the box for this much work, if there are any.
  Place prepare(size_t cell, TileId tile, const Shape& work, std::vector<Vertex>& vertices) {
    auto known = conversions_.find(work);
    if (known == conversions_.end())
      known = conversions_.emplace(work, form_.conversion(lowering_.machine, operand_, work)).first;
    const std::optional<OperandConversion>& conversion = known->second;
    if (!conversion) return parts_[0][cell];
    std::vector<Place> places;
    for (const std::vector<Place>& part : parts_) places.push_back(part[cell]);
    places.push_back({lowering_.builder.buffer(tile, conversion->result_bytes())});
    const int64_t scratch = conversion->scratch_bytes();
    conversion->add_vertices(tile, places, {scratch > 0 ? lowering_.builder.buffer(tile, scratch) : 0}, vertices);
    return places.back();
  }

 private:
  const Lowering& lowering_;
  const ProductForm& form_;
  size_t operand_;
  std::span<const std::vector<Place>> parts_;
  std::map<Shape, std::optional<OperandConversion>> conversions_;
};

void multiply(const Lowering& lowering, const Task& task, const ProductForm& form) {
  const Layout& work = task.work;
  std::vector<std::vector<Place>> places;
  for (size_t operand = 0; operand < task.operands.size(); ++operand) places.push_back(fetch(lowering, task, operand));
  UnitOperand input(lowering, form, 0, std::span(places).first(1));
  UnitOperand weights(lowering, form, 1, std::span(places).subspan(1));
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
    const TileId tile = work.tiles[cell];
    Place streamed = input.prepare(cell, tile, part, vertices);
    Place held = weights.prepare(cell, tile, part, vertices);
    if (form.transposed) std::swap(streamed, held);
    const int64_t skipped = offset_of(first_sum, dense_strides(extents, work.order)) * size_of(form.shape.form.sums);
    vertices.push_back(form.nest(lowering.machine, part)
                           .vertex(tile, streamed, held, sums[cell] + skipped, accumulates, places.back()[cell]));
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
