#include <algorithm>
#include <bit>

#include "compiler/lower/checks.hpp"
#include "compiler/lower/operations.hpp"
#include "compiler/lower/vector_chain.hpp"

namespace ipusim::compiler {
namespace {

/// Works where the newest operand of full size is, so that only older ones move, and they can move early.
Layout choose_layout(const Lowering& lowering, const Node& node, const std::vector<View>& views) {
  std::optional<Layout> best;
  StepIndex newest = before_all_steps - 1;
  std::optional<Shape> order;
  for (const View& view : views) {
    auto layout = lowering.storage.layout_of(view);
    if (layout && lowering.storage.storage_of(view)->ready > newest) {
      newest = lowering.storage.storage_of(view)->ready;
      best = std::move(layout);
    }
    const bool full =
        std::ranges::none_of(all_axes(view.shape.size()), [&](int64_t axis) { return view.repeats(axis); });
    if (full && !order && !best) order = memory_order(lowering.storage.grains_of(view));
  }
  return best ? *best
              : lowering.builder.deal(spread(node.type.shape, order.value_or(all_axes(node.type.shape.size())),
                                             lowering.machine().chip.tiles));
}

/// The vector unit has two axes, along each of which an operand either varies or repeats. The innermost axes of a
/// cell on which all operands agree are its columns, and the others its rows.
struct Folding {
  Shape row_axes;
  Shape column_axes;

  Folding(const Layout& layout, const std::vector<View>& views) {
    const Shape blocks = layout.blocks();
    for (size_t i = layout.rank(); i-- > 0;) {
      const int64_t axis = layout.order[i];
      if (blocks[axis] == 1) continue;
      const auto agrees = [&](const View& view) { return view.repeats(axis) == view.repeats(column_axes.front()); };
      const bool is_column = row_axes.empty() && (column_axes.empty() || std::ranges::all_of(views, agrees));
      (is_column ? column_axes : row_axes).push_back(axis);
    }
  }
};

/// An input of the formula, as each cell has it.
struct Input {
  DataType type;
  std::optional<HostTensor> literal;
  std::vector<Place> places;
  bool same_rows = false;
  bool same_columns = false;

  Input(const Lowering& lowering, View view, const Layout& layout, const Folding& folding)
      : type(view.type), literal(lowering.storage.literal_of(view)) {
    if (literal) return;
    const auto repeats = [&](int64_t axis) { return view.repeats(axis); };
    same_rows = std::ranges::all_of(folding.row_axes, repeats);
    same_columns = std::ranges::all_of(folding.column_axes, repeats);
    std::vector<Need> needs = same_cells(layout);
    for (const int64_t axis : all_axes(layout.rank())) {
      // One that repeats along only some of the row axes is expanded along them by the exchange.
      if (!view.repeats(axis) || (!same_rows && std::ranges::count(folding.row_axes, axis) > 0)) continue;
      view.shape[axis] = 1;
      needs[axis] = Need::whole(1);
    }
    places = fetch(lowering, view, layout, needs, layout.order);
  }

  [[nodiscard]] VectorArgument argument(size_t cell, int64_t columns, bool floats) const {
    if (literal) {
      return VectorArgument::immediate(floats ? std::bit_cast<uint32_t>(static_cast<float>(literal->real(0)))
                                              : static_cast<uint32_t>(literal->integer(0)));
    }
    return {places[cell], element_type(type), same_rows ? 0 : (same_columns ? 1 : columns),
            static_cast<int16_t>(same_columns ? 0 : 1)};
  }
};

/// Which scratch slot each step writes. Slot 0 is the result. A slot only ever holds elements of one size, so that
/// the workers' slices of it never overlap.
struct Slots {
  std::vector<size_t> of_step;
  std::vector<int64_t> sizes;

  explicit Slots(const Elementwise& formula) : sizes{size_of(formula.steps.back().type)} {
    const size_t steps = formula.steps.size();
    std::vector<size_t> last_use(steps);
    for (size_t step = 0; step < steps; ++step) {
      for (const Elementwise::Operand& operand : formula.steps[step].operands) {
        if (operand.is_step) last_use[operand.index] = step;
      }
    }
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
      of_step.push_back(slot);
    }
  }
};

}  // namespace

Storage lower(const Lowering& lowering, const Node& node, const Elementwise& formula) {
  std::vector<View> views;
  for (const NodeId input : node.inputs) views.push_back(lowering.storage.view_of(input));
  const Layout layout = choose_layout(lowering, node, views);
  std::vector<View> in_memory = views;
  std::erase_if(in_memory, [&](const View& view) { return lowering.storage.literal_of(view).has_value(); });
  const Folding folding(layout, in_memory);
  std::vector<Input> inputs;
  inputs.reserve(views.size());
  for (const View& view : views) inputs.emplace_back(lowering, view, layout, folding);

  std::vector<Checks> checks;
  checks.reserve(formula.steps.size());
  for (const Elementwise::Step& step : formula.steps) checks.push_back(checks_of(lowering, node, step));
  const Slots slots(formula);
  Storage result = lowering.storage.allocate(node.type.type, layout);
  std::vector<Vertex> vertices;
  for (size_t cell = 0; cell < layout.cells(); ++cell) {
    const Shape extents = layout.extents(cell);
    const int64_t rows = element_count(pick(extents, folding.row_axes));
    const int64_t columns = element_count(pick(extents, folding.column_axes));
    std::vector<Place> slot_places = {result.places[cell]};
    for (size_t slot = 1; slot < slots.sizes.size(); ++slot) {
      slot_places.push_back({lowering.builder.buffer(layout.tiles[cell], rows * columns * slots.sizes[slot])});
    }
    const auto value_of = [&](size_t step) {
      return VectorArgument::dense(slot_places[slots.of_step[step]], element_type(formula.steps[step].type), columns);
    };
    VectorChain chain(lowering.machine(), layout.tiles[cell], rows, columns);
    if (lowering.options.stochastic_rounding) chain.round_stochastically();
    for (size_t index = 0; index < formula.steps.size(); ++index) {
      const Elementwise::Step& step = formula.steps[index];
      boost::container::small_vector<VectorArgument, 3> sources;
      for (const Elementwise::Operand& operand : step.operands) {
        sources.push_back(operand.is_step ? value_of(operand.index)
                                          : inputs[operand.index].argument(cell, columns, step.floats));
      }
      chain.add(info_of(step.op).instruction(step.floats), value_of(index), {sources.data(), sources.size()},
                checks[index]);
    }
    vertices.push_back(chain.finish());
  }
  result.ready = lowering.builder.compute(
      std::move(vertices), node.type.elements() * std::ranges::count(formula.steps, true, &Elementwise::Step::floats));
  return result;
}

}  // namespace ipusim::compiler
