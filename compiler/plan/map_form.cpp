#include "compiler/plan/map_form.hpp"

#include <algorithm>

namespace ipusim::compiler {
namespace {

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

void fetch_for_map(const Planning& planning, Task& task, const Elementwise& formula, const std::vector<View>& views) {
  const auto is_literal = [&](const View& view) { return planning.bindings.literal_of(view).has_value(); };
  std::vector<View> in_memory = views;
  std::erase_if(in_memory, is_literal);

  MapForm& form = task.form.emplace<MapForm>();
  choose_axes(form, task.work, in_memory);
  for (const View& view : views)
    form.inputs.push_back(is_literal(view) ? MapForm::Input{} : fetch_input(planning, task, form, view));
  choose_slots(form, formula);
  planning.memory.note_buffer(element_count(task.work.blocks()) * std::ranges::max(form.slot_sizes));
}

}  // namespace ipusim::compiler
