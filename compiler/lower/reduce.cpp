#include <cmath>

#include "compiler/lower/checks.hpp"
#include "compiler/lower/operations.hpp"
#include "compiler/lower/vector_chain.hpp"
#include "spec/timing.hpp"

namespace ipusim::compiler {
namespace {

/// Longer reductions are shared between tiles, which takes another step to finish.
constexpr int64_t longest_on_one_tile = 2048;
constexpr int64_t shortest_part = 64;
constexpr int64_t least_columns = 16;

/// A tile holds its block with the folded axes all inside the kept ones, or all outside.
struct Axes {
  Shape kept;
  Shape folded;
  bool folded_inside = false;

  [[nodiscard]] Shape order() const { return folded_inside ? joined({kept, folded}) : joined({folded, kept}); }
};

/// Follows the order in which the data lies now, to keep the exchange's runs long.
Axes arrange(const Lowering& lowering, const View& view, const Shape& result_shape) {
  Axes axes;
  for (const int64_t axis : memory_order(lowering.storage.grains_of(view))) {
    const bool folded = result_shape[axis] != view.shape[axis];
    (folded ? axes.folded : axes.kept).push_back(axis);
    if (view.shape[axis] > 1) axes.folded_inside = folded;
  }
  return axes;
}

Layout choose_work(const Lowering& lowering, const View& view, const Axes& axes) {
  const int64_t length = element_count(pick(view.shape, axes.folded));
  const bool is_long = length > longest_on_one_tile;
  if (auto layout = lowering.storage.layout_of(view)) {
    const int64_t local_length = element_count(pick(layout->blocks(), axes.folded));
    layout->order = axes.order();
    if (local_length == length || (is_long && local_length >= shortest_part)) return *layout;
  }
  const int64_t tiles = tiles_for(element_count(view.shape), lowering.machine().chip.tiles);
  const int64_t results = element_count(pick(view.shape, axes.kept));
  const int64_t most_parts = is_long && !axes.folded_inside ? ceil_div(results, least_columns) : results;
  const Shape blocks = outer_blocks(view.shape, axes.kept, std::min(tiles, most_parts));
  const auto used = static_cast<int64_t>(Layout::blocked(view.shape, blocks, {}).cells());
  return lowering.builder.deal(Layout::blocked(
      view.shape, outer_blocks(blocks, axes.folded, is_long ? std::min(tiles / used, length / shortest_part) : 1),
      axes.order()));
}

/// Folds each cell of `work` on its own tile. The result has an element for each part of a folded axis.
Storage fold_cells(const Lowering& lowering, DataType type, const Layout& work, const std::vector<Place>& places,
                   const Axes& axes, Fold fold) {
  Layout layout = work;
  for (const int64_t axis : axes.folded) layout.cuts[axis] = even_cuts(work.parts()[axis], 1);
  Storage result = lowering.storage.allocate(type, std::move(layout));
  std::vector<Vertex> vertices;
  for (size_t cell = 0; cell < work.cells(); ++cell) {
    const Shape extents = work.extents(cell);
    const int64_t kept = element_count(pick(extents, axes.kept));
    const int64_t folded = element_count(pick(extents, axes.folded));
    const bool by_rows = axes.folded_inside || kept == 1;
    const int64_t columns = by_rows ? folded : kept;
    VectorChain chain(lowering.machine(), work.tiles[cell], by_rows ? kept : folded, columns,
                      by_rows ? isa::VectorForm::reduce_rows : isa::VectorForm::reduce_columns);
    chain.add(fold.op, {result.places[cell], fold.type, 1, 1},
              std::array{VectorArgument::dense(places[cell], fold.type, columns)}, fold.checks);
    vertices.push_back(chain.finish());
  }
  result.ready = lowering.builder.compute(std::move(vertices));
  return result;
}

/// More sharers finish sooner, but leave the result in more pieces for its users to gather.
int64_t sharers_for(int64_t parts, int64_t elements) {
  const auto balanced =
      static_cast<int64_t>(std::sqrt(static_cast<double>(parts * elements) / (2 * descriptor_charge)));
  return std::clamp<int64_t>(balanced, 1, std::min(parts, ceil_div(elements, least_columns)));
}

}  // namespace

Storage lower(const Lowering& lowering, const Node& node, const Reduce& reduce) {
  const Fold fold{info_of(reduce.op).instruction(is_float(node.type.type)), element_type(node.type.type),
                  checks_of(lowering, node, reduce.op)};
  View view = lowering.input(node, 0);
  for (bool first = true;; first = false) {
    const Axes axes = arrange(lowering, view, node.type.shape);
    const Layout work = choose_work(lowering, view, axes);
    const Storage* source = lowering.storage.storage_of(view);
    const bool is_copy =
        first && source != nullptr && !source->tensor && source->type.elements() == element_count(view.shape);
    const std::vector<Place> places = fetch(lowering, view, work);
    const StepIndex arrived = lowering.builder.flush();
    Storage result = fold_cells(lowering, node.type.type, work, places, axes, fold);
    if (result.type.shape != node.type.shape) {
      view = lowering.storage.adopt(std::move(result));
      continue;
    }
    // What follows a reduction, as in softmax or a norm, often combines it with its input. Let that use this copy.
    if (is_copy && lowering.module.nodes[node.inputs[0]].scope == node.scope) {
      lowering.storage.bind(node.inputs[0], {{view.type, view.shape}, work, places, arrived});
    }
    return result;
  }
}

Storage combine_partials(const Lowering& lowering, Storage partials, Fold fold) {
  const Layout grid = partials.layout.value();
  const int64_t parts = grid.parts()[0];
  if (parts == 1) return partials;
  const Axes axes{part_of(all_axes(grid.rank()), 1), {0}};
  const Shape blocks = grid.blocks();
  const Shape pieces = outer_blocks(blocks, axes.kept, sharers_for(parts, element_count(blocks)));

  Layout work{{{0, parts}}, axes.order()};
  for (const int64_t axis : axes.kept) {
    Cuts& cuts = work.cuts.emplace_back();
    for (size_t part = 1; part < grid.cuts[axis].size(); ++part) {
      for (int64_t cut = grid.cuts[axis][part - 1]; cut < grid.cuts[axis][part]; cut += pieces[axis])
        cuts.push_back(cut);
    }
    cuts.push_back(grid.cuts[axis].back());
  }
  // The n-th piece of a block goes to the tile of its n-th partial result.
  const Shape cell_strides = row_major_strides(grid.parts());
  for (int64_t cell = 0; cell < element_count(work.parts()); ++cell) {
    Shape owner = work.origin(cell);
    for (const int64_t axis : axes.kept) {
      owner[0] = owner[0] * ceil_div(blocks[axis], pieces[axis]) + owner[axis] % blocks[axis] / pieces[axis];
      owner[axis] /= blocks[axis];
    }
    work.tiles.push_back(grid.tiles[offset_of(owner, cell_strides)]);
  }
  const View view = lowering.storage.adopt(std::move(partials));
  return fold_cells(lowering, view.type, work, fetch(lowering, view, work), axes, fold);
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
