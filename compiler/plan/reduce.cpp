#include <cmath>

#include "compiler/plan/operations.hpp"
#include "spec/machine/timing.hpp"

namespace ipusim::compiler {
namespace {

/// Longer reductions are shared between tiles, which takes another step to finish.
constexpr int64_t longest_on_one_tile = 2048;
/// A tile's part of a shared reduction folds at least so many elements into each result.
constexpr int64_t shortest_part = 64;
/// A tile that folds whole rows into one gets at least so many columns, to keep the vector unit's lanes busy.
constexpr int64_t least_columns = 16;

/// Follows the order in which the data lies now, to keep the exchange's runs long.
FoldForm arrange(const Planning& planning, const View& view, const Shape& result_shape) {
  FoldForm form;
  for (const int64_t axis : memory_order(planning.storage.grains_of(view))) {
    const bool folded = result_shape[axis] != view.shape[axis];
    (folded ? form.folded : form.kept).push_back(axis);
    if (view.shape[axis] > 1) form.folded_inside = folded;
  }
  return form;
}

Layout choose_work(const Planning& planning, const View& view, const FoldForm& form) {
  const int64_t length = element_count(pick(view.shape, form.folded));
  const bool is_long = length > longest_on_one_tile;
  if (auto layout = planning.storage.layout_of(view)) {
    const int64_t local_length = element_count(pick(layout->blocks(), form.folded));
    layout->order = form.order();
    if (local_length == length || (is_long && local_length >= shortest_part)) return *layout;
  }
  const int64_t tiles = tiles_for(element_count(view.shape), planning.machine.chip.tiles);
  const int64_t results = element_count(pick(view.shape, form.kept));
  const int64_t most_parts = is_long && !form.folded_inside ? ceil_div(results, least_columns) : results;
  const Shape blocks = outer_blocks(view.shape, form.kept, std::min(tiles, most_parts));
  const auto used = static_cast<int64_t>(Layout::blocked(view.shape, blocks, {}).cells());
  return planning.memory.deal(Layout::blocked(
      view.shape, outer_blocks(blocks, form.folded, is_long ? std::min(tiles / used, length / shortest_part) : 1),
      form.order()));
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

/// How many tiles share the folding of one block. More finish sooner, but leave the result in more pieces for its
/// users to gather.
int64_t sharers_for(int64_t parts, int64_t elements) {
  const auto balanced =
      static_cast<int64_t>(std::sqrt(static_cast<double>(parts * elements) / (2 * descriptor_charge)));
  return std::clamp<int64_t>(balanced, 1, std::min(parts, ceil_div(elements, least_columns)));
}

/// The work of folding axis 0 of partial results that are laid out as `grid`.
Layout combining_work(const Layout& grid, const FoldForm& form) {
  const int64_t parts = grid.parts()[0];
  const Shape blocks = grid.blocks();
  const Shape pieces = outer_blocks(blocks, form.kept, sharers_for(parts, element_count(blocks)));

  Layout work{{{0, parts}}, form.order()};
  for (const int64_t axis : form.kept) {
    Cuts& cuts = work.cuts.emplace_back();
    for (size_t part = 1; part < grid.cuts[axis].size(); ++part) {
      for (int64_t cut = grid.cuts[axis][part - 1]; cut < grid.cuts[axis][part]; cut += pieces[axis])
        cuts.push_back(cut);
    }
    cuts.push_back(grid.cuts[axis].back());
  }
  // The n-th piece of a block goes to the tile of that block's n-th partial result.
  const Shape cell_strides = row_major_strides(grid.parts());
  const int64_t cells = element_count(work.parts());
  for (int64_t cell = 0; cell < cells; ++cell) {
    const Shape origin = work.origin(cell);
    Shape owner(grid.rank(), 0);
    for (const int64_t axis : form.kept) {
      const int64_t piece_in_block = origin[axis] % blocks[axis] / pieces[axis];
      owner[0] = owner[0] * ceil_div(blocks[axis], pieces[axis]) + piece_in_block;
      owner[axis] = origin[axis] / blocks[axis];
    }
    work.tiles.push_back(grid.tiles[offset_of(owner, cell_strides)]);
  }
  return work;
}

}  // namespace

NodePlan plan(const Planning& planning, const Node& node, const Reduce& /*reduce*/) {
  const View input = planning.input(node, 0);
  std::vector<Task> tasks;
  StepIndex input_arrived = before_all_steps;
  View view = input;
  do {
    const FoldForm form = arrange(planning, view, node.type.shape);
    Task& task = tasks.emplace_back(Task{.work = choose_work(planning, view, form), .form = form});
    planning.fetch(task, view);
    const StepIndex arrived = planning.schedule.exchange(task);
    if (tasks.size() == 1) input_arrived = arrived;
    planning.compute(task, node.type.type, folded_cells(task.work, form.folded));
    view = result_of(planning, task);
  } while (view.shape != node.type.shape);
  NodePlan planned = NodePlan::of(std::move(tasks));

  // What follows a reduction, as in softmax or a norm, often combines the result with the input. Keeping the input as
  // it was fetched saves that operation from moving it again. A weight or a broadcast is not worth the memory.
  const Storage* source = input.storage ? &planning.storage[*input.storage] : nullptr;
  if (planned.tasks.size() == 1 && source != nullptr && !source->loaded &&
      source->type.elements() == element_count(input.shape) &&
      planning.module.nodes[node.inputs[0]].scope == node.scope) {
    const StorageId copy = planning.storage.add({{input.type, input.shape}, planned.tasks[0].work});
    planning.storage.notes(copy).ready = input_arrived;
    planned.input_copy = copy;
  }
  return planned;
}

NodePlan compute_and_combine(const Planning& planning, Task task, DataType type, Shape order) {
  Layout partials = folded_cells(task.work, {0});
  partials.order = std::move(order);
  planning.compute(task, type, partials);
  if (partials.parts()[0] == 1) return NodePlan::of(std::move(task));

  const FoldForm form{part_of(all_axes(partials.rank()), 1), {0}};
  Task combine{.work = combining_work(partials, form), .form = form};
  planning.fetch(combine, result_of(planning, task));
  planning.compute(combine, type, folded_cells(combine.work, form.folded));
  std::vector<Task> tasks;
  tasks.push_back(std::move(task));
  tasks.push_back(std::move(combine));
  return NodePlan::of(std::move(tasks));
}

double combining_cycles(const Machine& machine, int64_t parts, int64_t elements, int64_t element_size) {
  if (parts == 1) return 0;
  constexpr double vertex_cycles = 100;
  const int64_t sharers = sharers_for(parts, elements);
  const auto bytes = static_cast<double>(parts * ceil_div(elements, sharers) * element_size);
  return static_cast<double>(sync_latency(machine, machine.chip.tiles).value + 2 * machine.exchange.base_cycles) +
         vertex_cycles + bytes / static_cast<double>(machine.exchange.bytes_per_cycle) +
         bytes / static_cast<double>(machine.vector.bytes_per_issue) +
         descriptor_charge * static_cast<double>(parts + 2 * sharers);
}

}  // namespace ipusim::compiler
