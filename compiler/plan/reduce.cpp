#include <algorithm>
#include <numeric>
#include <set>

#include "compiler/plan/fold_search.hpp"
#include "compiler/plan/operations.hpp"
#include "compiler/plan/vector_operands.hpp"

namespace ipusim::compiler {
namespace {

FoldForm axes_of(const Shape& shape, const Shape& result_shape) {
  FoldForm form;
  for (const int64_t axis : all_axes(shape.size()))
    (result_shape[axis] == shape[axis] ? form.kept : form.folded).push_back(axis);
  return form;
}

/// Finds the pairs of a kept and a folded axis whose steps overlap in the view's base, and makes each pair one axis.
void join_windows(FoldForm& form, View& view) {
  const auto steps = [&](int64_t axis) { return view.shape[axis] > 1 && view.strides[axis] > 0; };
  for (const int64_t kernel : form.folded) {
    std::optional<FoldForm::Window> best;
    double least_share = 1;
    for (const int64_t axis : form.kept) {
      if (!steps(kernel) || !steps(axis) || std::ranges::count(form.windows, axis, &FoldForm::Window::positions) > 0)
        continue;
      const int64_t grain = std::gcd(view.strides[axis], view.strides[kernel]);
      const FoldAxis both{view.shape[axis], view.shape[kernel], view.strides[axis] / grain,
                          view.strides[kernel] / grain};
      const double share = static_cast<double>(both.extent()) / static_cast<double>(both.positions * both.kernel);
      if (share >= least_share) continue;
      least_share = share;
      best = {axis, kernel, both.stride, both.dilation};
    }
    if (!best) continue;
    form.windows.push_back(*best);
    view.shape = folded_box({.windows = {*best}}, view.shape);
    view.strides[best->positions] /= best->stride;
    view.strides[kernel] = 0;
  }
}

/// Follows the node's first input through the element-wise operations that come after the node.
FoldSequel sequel_of(const Planning& planning, const Node& node) {
  // A softmax or a norm ends within so many nodes, and what lies beyond is planned for its own reasons.
  constexpr size_t most_nodes = 6;
  FoldSequel sequel;
  std::set<NodeId> pending;
  const auto add_users = [&](NodeId id) {
    const std::vector<NodeId>& users = planning.lifetimes.users(id);
    auto user = std::ranges::upper_bound(users, planning.node_id);
    for (size_t added = 0; user != users.end() && added < most_nodes; ++added) pending.insert(*user++);
  };
  add_users(node.inputs[0]);
  for (size_t seen = 0; seen < most_nodes && !pending.empty(); ++seen) {
    const NodeId id = pending.extract(pending.begin()).value();
    const Node& user = planning.module.nodes[id];
    if (const auto* formula = user.as<Elementwise>()) {
      sequel.steps += std::ssize(formula->steps);
      add_users(id);
    } else if (user.as<Reduce>() != nullptr && user.type.shape == node.type.shape) {
      ++sequel.folds;
    }
  }
  // A weight or a broadcast is not worth a second copy.
  const View input = planning.input(node, 0);
  const Storage* source = input.storage ? &planning.storage[*input.storage] : nullptr;
  sequel.may_keep_input = sequel.steps + sequel.folds > 0 && source != nullptr && !source->loaded && !input.repeats() &&
                          source->type.elements() == element_count(input.shape) &&
                          planning.module.nodes[node.inputs[0]].scope == node.scope;
  return sequel;
}

FoldRound first_round(const Planning& planning, const Node& node, const Reduce& reduce) {
  std::vector<View> views;
  for (const NodeId input : node.inputs) views.push_back(planning.bindings.view_of(input));
  const bool floats = is_float(node.type.type);
  FoldRound round{.shape = views[0].shape,
                  .form = axes_of(views[0].shape, node.type.shape),
                  .terms = vector_formula(planning.bindings, reduce.terms, views),
                  .op = info_of(reduce.op).instruction(floats),
                  .type = floats && may_overflow(reduce.op, false) ? DataType::float32 : node.type.type,
                  .checked = !floats && node.is_int64() && may_overflow(reduce.op, false),
                  .sequel = sequel_of(planning, node)};
  if (!reduce.terms.steps.empty())
    std::erase_if(views, [&](const View& view) { return planning.bindings.literal_of(view).has_value(); });
  // A joined axis may have elements that are in no window, and no check may fail because of those.
  if (views.size() == 1 && !round.checked && std::ranges::all_of(reduce.terms.steps, &Elementwise::Step::floats))
    join_windows(round.form, views[0]);
  round.sequel.may_keep_input &= round.form.windows.empty();
  round.operands = std::move(views);
  return round;
}

void fetch_boxes(const Planning& planning, Task& task, const FoldForm& form, const View& view) {
  std::vector<Need> needs = Planning::same_cells(task.work);
  for (const FoldForm::Window& window : form.windows) {
    const int64_t kernel = task.work.cuts[window.kernel].back();
    for (Need::Range& range : needs[window.positions].ranges)
      range = {range.first * window.stride, FoldAxis{range.count, kernel, window.stride, window.dilation}.extent()};
    needs[window.kernel] = Need::whole(1);
  }
  for (size_t axis = 0; axis < needs.size(); ++axis) {
    if (view.repeats(axis)) needs[axis] = Need::whole(1);
  }
  planning.fetch(task, without_repeats(view), std::move(needs), task.work.order);
}

/// The layout of what is left when each cell of `work` is folded on its own tile: an element for each part of a folded
/// axis.
Layout folded_cells(Layout work, const Shape& folded_axes) {
  const Shape parts = work.parts();
  for (const int64_t axis : folded_axes) work.cuts[axis] = even_cuts(parts[axis], 1);
  return work;
}

View result_of(const Planning& planning, const Task& task) {
  return View::of(task.result.value(), planning.storage[task.result.value()].type);
}

}  // namespace

NodePlan plan(const Planning& planning, const Node& node, const Reduce& reduce) {
  std::vector<Task> tasks;
  std::optional<StorageId> input_copy;
  for (FoldRound round = first_round(planning, node, reduce);;) {
    FoldChoice choice = choose_fold(planning, round);
    round.form.scratch_bytes = choice.scratch_bytes;
    Task& task = tasks.emplace_back(Task{.work = std::move(choice.work), .form = round.form});
    for (const View& operand : round.operands) fetch_boxes(planning, task, round.form, operand);
    const StepIndex arrived = planning.schedule.exchange(task);
    if (choice.keeps_input) {
      input_copy = planning.storage.add({{round.operands[0].type, round.shape}, task.work});
      planning.storage.notes(*input_copy).ready = arrived;
    }
    Layout results = folded_cells(task.work, round.form.folded);
    const Shape shape = results.shape();
    const bool last = shape == node.type.shape;
    planning.compute(task, last ? node.type.type : round.type, std::move(results));
    if (last) break;
    round = {shape,        axes_of(shape, node.type.shape), {result_of(planning, task)}, {}, round.op, round.type,
             round.checked};
  }
  NodePlan planned = NodePlan::of(std::move(tasks));
  planned.input_copy = input_copy;
  return planned;
}

}  // namespace ipusim::compiler
