#include "compiler/plan/map_form.hpp"

#include "compiler/plan/vector_operands.hpp"

namespace ipusim::compiler {

MapCost map_cost(const Planning& planning, const Elementwise& formula, const std::vector<View>& views,
                 const Layout& work) {
  const Shape block = work.blocks();
  const DataType type = formula.steps.back().type;
  std::vector<VectorArray> arrays;
  for (const View& view : views) {
    if (planning.bindings.literal_of(view)) continue;
    arrays.push_back(dense_array(view.type, without_repeats(view).shape, block, work.order));
    arrays.back().overwritten = !view.repeats() && size_of(view.type) == size_of(type);
  }
  arrays.push_back(dense_array(type, block, block, work.order));
  const VectorNest nest(planning.machine, vector_formula(planning.bindings, formula, views), block, std::move(arrays));
  return {nest.cycles(), nest.scratch_bytes()};
}

void fetch_for_map(const Planning& planning, Task& task, const Elementwise& formula, const std::vector<View>& views) {
  task.form = MapForm{map_cost(planning, formula, views, task.work).scratch_bytes};
  for (const View& view : views) {
    if (planning.bindings.literal_of(view)) continue;
    std::vector<Need> needs;
    for (size_t axis = 0; axis < task.work.rank(); ++axis)
      needs.push_back(view.repeats(axis) ? Need::whole(1) : Need::along(task.work, axis));
    planning.fetch(task, without_repeats(view), std::move(needs), task.work.order);
  }
}

}  // namespace ipusim::compiler
