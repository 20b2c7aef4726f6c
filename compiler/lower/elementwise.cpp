#include <map>

#include "compiler/lower/formula.hpp"
#include "compiler/lower/operations.hpp"

namespace ipusim::compiler {

void lower(const Lowering& lowering, const Node& node, const Elementwise& formula, const NodePlan& plan) {
  const Task& task = plan.tasks[0];
  const Layout& work = task.work;
  std::vector<std::vector<Place>> places;
  for (size_t operand = 0; operand < task.operands.size(); ++operand) places.push_back(fetch(lowering, task, operand));
  places.push_back(lowering.result(task));

  const VectorFormula instructions = checked_formula(lowering, node, formula);
  const auto nest_for = [&](const Shape& extents) {
    std::vector<VectorArray> arrays;
    for (const Fetch& operand : task.operands)
      arrays.push_back(dense_array(operand.view.type, operand.view.shape, extents, operand.order));
    if (task.overwrites) arrays[*task.overwrites].overwritten = true;
    arrays.push_back(dense_array(node.type.type, extents, extents, work.order));
    return VectorNest(lowering.machine, instructions, extents, std::move(arrays));
  };

  std::map<Shape, VectorNest> nests;
  std::vector<Vertex> vertices;
  vertices.reserve(work.cells());
  std::vector<Place> own(places.size());
  for (size_t cell = 0; cell < work.cells(); ++cell) {
    const Shape extents = work.extents(cell);
    auto known = nests.find(extents);
    if (known == nests.end()) known = nests.emplace(extents, nest_for(extents)).first;
    const VectorNest& nest = known->second;
    for (size_t array = 0; array < places.size(); ++array) own[array] = places[array][cell];
    const int64_t bytes = nest.scratch_bytes();
    const Place scratch{bytes > 0 ? lowering.builder.buffer(work.tiles[cell], bytes) : 0};
    vertices.push_back(nest.vertex(work.tiles[cell], own, scratch));
  }
  lowering.builder.compute(task, std::move(vertices), flops_of(formula, node.type.elements()));
}

}  // namespace ipusim::compiler
