#include <algorithm>

#include "compiler/plan/operations.hpp"

namespace ipusim::compiler {
namespace {

/// Works where the newest operand of full size is, so that only older ones move, and they can move early.
Layout choose_layout(const Planning& planning, const Node& node, const std::vector<View>& views) {
  std::optional<Layout> best;
  StepIndex newest = before_all_steps;
  std::optional<Shape> order;
  for (const View& view : views) {
    if (auto layout = planning.storage.layout_of(view)) {
      const StepIndex ready = planning.storage.notes(view.storage.value()).ready;
      if (!best || ready > newest) {
        newest = ready;
        best = std::move(layout);
      }
    }
    const bool full =
        std::ranges::none_of(all_axes(view.shape.size()), [&](int64_t axis) { return view.repeats(axis); });
    if (full && !order && !best) order = memory_order(planning.storage.grains_of(view));
  }
  if (best) return std::move(*best);
  const Shape& shape = node.type.shape;
  return planning.memory.deal(spread(shape, order.value_or(all_axes(shape.size())), planning.machine.chip.tiles));
}

/// The vector unit has two axes, along each of which an operand either varies or repeats. The innermost axes of a
/// cell on which all operands agree become its columns, and the others its rows.
void choose_axes(MapForm& form, const Layout& work, const std::vector<View>& views) {
  const Shape blocks = work.blocks();
  for (size_t i = work.rank(); i-- > 0;) {
    const int64_t axis = work.order[i];
    if (blocks[axis] == 1) continue;
    const auto agrees = [&](const View& view) { return view.repeats(axis) == view.repeats(form.column_axes.front()); };
    const bool is_column = form.row_axes.empty() && (form.column_axes.empty() || std::ranges::all_of(views, agrees));
    (is_column ? form.column_axes : form.row_axes).push_back(axis);
  }
}

/// Fetches only one element along the axes on which the vector unit can repeat an input itself.
MapForm::Input fetch_input(const Planning& planning, Task& task, const MapForm& form, View view) {
  const auto repeats = [&](int64_t axis) { return view.repeats(axis); };
  const MapForm::Input input{static_cast<uint32_t>(task.operands.size()), std::ranges::all_of(form.row_axes, repeats),
                             std::ranges::all_of(form.column_axes, repeats)};
  std::vector<Need> needs;
  for (const int64_t axis : all_axes(task.work.rank())) {
    // An input that repeats along only some of the row axes is expanded along them by the exchange.
    const bool single = view.repeats(axis) && (input.same_rows || std::ranges::count(form.row_axes, axis) == 0);
    if (single) view.shape[axis] = 1;
    needs.push_back(single ? Need::whole(1) : Need::along(task.work, axis));
  }
  planning.fetch(task, view, std::move(needs), task.work.order);
  return input;
}

/// Gives each step the first slot whose value is no longer needed. A slot only ever holds elements of one size, so that
/// the workers' slices of it never overlap.
void choose_slots(MapForm& form, const Elementwise& formula) {
  const size_t steps = formula.steps.size();
  std::vector<size_t> last_use(steps);
  for (size_t step = 0; step < steps; ++step) {
    for (const Elementwise::Operand& operand : formula.steps[step].operands) {
      if (operand.is_step) last_use[operand.index] = step;
    }
  }
  std::vector<int64_t>& sizes = form.slot_sizes = {size_of(formula.steps.back().type)};
  std::vector<size_t> busy_until = {0};
  for (size_t step = 0; step < steps; ++step) {
    const int64_t size = size_of(formula.steps[step].type);
    size_t slot = 0;
    while (slot < sizes.size() && (sizes[slot] != size || busy_until[slot] > step)) ++slot;
    if (slot == sizes.size()) {
      sizes.push_back(size);
      busy_until.emplace_back();
    }
    busy_until[slot] = last_use[step];
    form.slot_of_step.push_back(slot);
  }
}

}  // namespace

NodePlan plan(const Planning& planning, const Node& node, const Elementwise& formula) {
  std::vector<View> views;
  for (const NodeId input : node.inputs) views.push_back(planning.bindings.view_of(input));
  const auto is_literal = [&](const View& view) { return planning.bindings.literal_of(view).has_value(); };
  std::vector<View> in_memory = views;
  std::erase_if(in_memory, is_literal);

  Task task{choose_layout(planning, node, views)};
  MapForm& form = task.form.emplace<MapForm>();
  choose_axes(form, task.work, in_memory);
  for (const View& view : views)
    form.inputs.push_back(is_literal(view) ? MapForm::Input{} : fetch_input(planning, task, form, view));
  choose_slots(form, formula);
  planning.memory.note_buffer(element_count(task.work.blocks()) * std::ranges::max(form.slot_sizes));
  planning.compute(task, node.type.type, task.work);
  return NodePlan::of(std::move(task));
}

}  // namespace ipusim::compiler
