#include <map>

#include "compiler/lower/formula.hpp"
#include "compiler/lower/operations.hpp"

namespace ipusim::compiler {
namespace {

/// Folds the terms in each cell of a task on that cell's tile. Returns where the cells of the first operand are.
std::vector<Place> fold_cells(const Lowering& lowering, const Task& task, Fold fold, const VectorFormula& terms = {},
                              int64_t flops = 0) {
  const Layout& work = task.work;
  const auto& form = std::get<FoldForm>(task.form);
  std::vector<std::vector<Place>> places;
  for (size_t operand = 0; operand < task.operands.size(); ++operand) places.push_back(fetch(lowering, task, operand));
  places.push_back(lowering.result(task));

  const Storage& result = lowering.storages[task.result.value()];
  const auto stages_for = [&](const Shape& extents) {
    FoldProblem problem = fold_problem(form, extents, result.type.type, result.layout.value().order);
    const Shape box = folded_box(form, extents);
    for (const Fetch& operand : task.operands)
      problem.inputs.push_back(dense_array(operand.view.type, operand.view.shape, box, operand.order));
    if (!isa::traits_of(fold.op).float_sources() && terms.steps.empty())
      problem.inputs[0].type = problem.result.type = fold.type;
    problem.terms = terms;
    problem.op = fold.op;
    problem.checks = fold.checks;
    return FoldStages(lowering.machine, problem, form.scratch_bytes);
  };

  std::map<Shape, FoldStages> by_extents;
  std::vector<Vertex> vertices;
  std::vector<Place> own(places.size() + 1);
  for (size_t cell = 0; cell < work.cells(); ++cell) {
    const Shape extents = work.extents(cell);
    auto known = by_extents.find(extents);
    if (known == by_extents.end()) known = by_extents.emplace(extents, stages_for(extents)).first;
    const FoldStages& stages = known->second;
    for (size_t array = 0; array < places.size(); ++array) own[array] = places[array][cell];
    const int64_t bytes = stages.scratch_bytes();
    own.back() = {bytes > 0 ? lowering.builder.buffer(work.tiles[cell], bytes) : 0};
    stages.add_vertices(work.tiles[cell], own, vertices);
  }
  lowering.builder.compute(task, std::move(vertices), flops);
  return std::move(places[0]);
}

}  // namespace

void lower(const Lowering& lowering, const Node& node, const Reduce& reduce, const NodePlan& plan) {
  const Fold fold{info_of(reduce.op).instruction(is_float(node.type.type)), element_type(node.type.type),
                  checks_of(lowering, node, reduce.op)};
  const Task& first = plan.tasks[0];
  const VectorFormula terms =
      reduce.terms.steps.empty() ? VectorFormula{} : checked_formula(lowering, node, reduce.terms);
  std::vector<Place> input =
      fold_cells(lowering, first, fold, terms, flops_of(reduce.terms, element_count(first.work.shape())));
  if (plan.input_copy) lowering.buffers.adopt(*plan.input_copy, std::move(input));
  for (const Task& task : std::span(plan.tasks).subspan(1)) fold_cells(lowering, task, fold);
}

void fold_partials(const Lowering& lowering, const Task& task, Fold fold) { fold_cells(lowering, task, fold); }

}  // namespace ipusim::compiler
