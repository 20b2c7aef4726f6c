#include <algorithm>
#include <bit>

#include "compiler/lower/checks.hpp"
#include "compiler/lower/operations.hpp"

namespace ipusim::compiler {
namespace {

/// An input of the formula, as each cell has it.
struct Input {
  MapForm::Input form;
  DataType type;
  std::optional<HostTensor> literal;
  std::vector<Place> places;

  [[nodiscard]] VectorArgument argument(size_t cell, int64_t columns, bool floats) const {
    if (literal) {
      return VectorArgument::immediate(floats ? std::bit_cast<uint32_t>(static_cast<float>(literal->real(0)))
                                              : static_cast<uint32_t>(literal->integer(0)));
    }
    const int64_t stored_columns = form.same_columns ? 1 : columns;
    return {places[cell], element_type(type), form.same_rows ? 0 : stored_columns,
            static_cast<int16_t>(form.same_columns ? 0 : 1)};
  }
};

}  // namespace

void lower(const Lowering& lowering, const Node& node, const Elementwise& formula, const NodePlan& plan) {
  const Task& task = plan.tasks[0];
  const Layout& layout = task.work;
  const auto& form = std::get<MapForm>(task.form);
  std::vector<Input> inputs;
  for (size_t i = 0; i < form.inputs.size(); ++i) {
    const View view = lowering.bindings.view_of(node.inputs[i]);
    Input& input = inputs.emplace_back(Input{form.inputs[i], view.type, lowering.bindings.literal_of(view)});
    if (input.form.operand) input.places = fetch(lowering, task, *input.form.operand);
  }

  std::vector<Checks> checks;
  checks.reserve(formula.steps.size());
  for (const Elementwise::Step& step : formula.steps) checks.push_back(checks_of(lowering, node, step));
  const std::vector<Place>& result = lowering.result(task);
  std::vector<Vertex> vertices;
  vertices.reserve(layout.cells());
  for (size_t cell = 0; cell < layout.cells(); ++cell) {
    const Shape extents = layout.extents(cell);
    const int64_t rows = element_count(pick(extents, form.row_axes));
    const int64_t columns = element_count(pick(extents, form.column_axes));
    boost::container::small_vector<Place, 4> slot_places = {result[cell]};
    for (size_t slot = 1; slot < form.slot_sizes.size(); ++slot) {
      slot_places.push_back({lowering.builder.buffer(layout.tiles[cell], rows * columns * form.slot_sizes[slot])});
    }
    const auto value_of = [&](size_t step) {
      return VectorArgument::dense(slot_places[form.slot_of_step[step]], element_type(formula.steps[step].type),
                                   columns);
    };
    VectorChain chain(lowering.machine, layout.tiles[cell], rows, columns);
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
  lowering.builder.compute(task, std::move(vertices),
                           node.type.elements() * std::ranges::count(formula.steps, true, &Elementwise::Step::floats));
}

}  // namespace ipusim::compiler
