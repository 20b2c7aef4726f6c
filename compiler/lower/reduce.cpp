#include "compiler/lower/checks.hpp"
#include "compiler/lower/operations.hpp"

namespace ipusim::compiler {
namespace {

/// Folds each cell of the task's operand on its own tile. Returns where the operand's cells are.
std::vector<Place> fold_cells(const Lowering& lowering, const Task& task, Fold fold) {
  const Layout& work = task.work;
  const auto& form = std::get<FoldForm>(task.form);
  std::vector<Place> places = fetch(lowering, task, 0);
  const std::vector<Place>& result = lowering.result(task);
  std::vector<Vertex> vertices;
  for (size_t cell = 0; cell < work.cells(); ++cell) {
    const Shape extents = work.extents(cell);
    const int64_t kept = element_count(pick(extents, form.kept));
    const int64_t folded = element_count(pick(extents, form.folded));
    const bool by_rows = form.folded_inside || kept == 1;
    const int64_t columns = by_rows ? folded : kept;
    VectorChain chain(lowering.machine, work.tiles[cell], by_rows ? kept : folded, columns,
                      by_rows ? isa::VectorForm::reduce_rows : isa::VectorForm::reduce_columns);
    chain.add(fold.op, {result[cell], fold.type, 1, 1},
              std::array{VectorArgument::dense(places[cell], fold.type, columns)}, fold.checks);
    vertices.push_back(chain.finish());
  }
  lowering.builder.compute(task, std::move(vertices));
  return places;
}

}  // namespace

void lower(const Lowering& lowering, const Node& node, const Reduce& reduce, const NodePlan& plan) {
  const Fold fold{info_of(reduce.op).instruction(is_float(node.type.type)), element_type(node.type.type),
                  checks_of(lowering, node, reduce.op)};
  std::vector<Place> input = fold_cells(lowering, plan.tasks[0], fold);
  if (plan.input_copy) lowering.buffers.adopt(*plan.input_copy, std::move(input));
  combine_partials(lowering, plan, fold);
}

void combine_partials(const Lowering& lowering, const NodePlan& plan, Fold fold) {
  for (const Task& task : std::span(plan.tasks).subspan(1)) fold_cells(lowering, task, fold);
}

}  // namespace ipusim::compiler
