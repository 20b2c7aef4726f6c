#include "compiler/plan/vector_operands.hpp"

#include <bit>

namespace ipusim::compiler {

VectorFormula vector_formula(const Bindings& bindings, const Elementwise& formula, std::span<const View> inputs) {
  using enum VectorFormula::Value::Kind;
  std::vector<std::optional<HostTensor>> literals;
  std::vector<uint32_t> array_of;
  uint32_t arrays = 0;
  for (const View& input : inputs) array_of.push_back(literals.emplace_back(bindings.literal_of(input)) ? 0 : arrays++);

  VectorFormula result;
  for (const Elementwise::Step& given : formula.steps) {
    result.steps.push_back({info_of(given.op).instruction(given.floats), element_type(given.type)});
    auto& sources = result.steps.back().sources;
    for (const Elementwise::Operand& operand : given.operands) {
      if (operand.is_step) {
        sources.push_back({step, operand.index});
      } else if (const std::optional<HostTensor>& literal = literals[operand.index]) {
        sources.push_back({immediate, given.floats ? std::bit_cast<uint32_t>(static_cast<float>(literal->real(0)))
                                                   : static_cast<uint32_t>(literal->integer(0))});
      } else {
        sources.push_back({array, array_of[operand.index]});
      }
    }
  }
  return result;
}

View without_repeats(View view) {
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.repeats(axis)) view.shape[axis] = 1;
  }
  return view;
}

VectorArray dense_array(DataType type, const Shape& view_shape, Shape box, const Shape& order) {
  for (size_t axis = 0; axis < box.size(); ++axis) box[axis] = std::min(box[axis], view_shape[axis]);
  VectorArray array{element_type(type), dense_strides(box, order)};
  for (size_t axis = 0; axis < box.size(); ++axis) {
    if (box[axis] == 1) array.strides[axis] = 0;
  }
  return array;
}

Shape folded_box(const FoldForm& form, Shape extents) {
  for (const FoldForm::Window& window : form.windows) {
    extents[window.positions] =
        FoldAxis{extents[window.positions], extents[window.kernel], window.stride, window.dilation}.extent();
    extents[window.kernel] = 1;
  }
  return extents;
}

FoldProblem fold_problem(const FoldForm& form, const Shape& extents, DataType result_type, const Shape& result_order) {
  FoldProblem problem{.order = result_order};
  for (const int64_t extent : extents) problem.axes.push_back({extent});
  Shape results = extents;
  for (const int64_t axis : form.folded) {
    problem.axes[axis] = {1, extents[axis]};
    results[axis] = 1;
  }
  for (const FoldForm::Window& window : form.windows) {
    problem.axes[window.positions] = {extents[window.positions], extents[window.kernel], window.stride,
                                      window.dilation};
    problem.axes[window.kernel] = {};
  }
  problem.result = dense_array(result_type, results, results, result_order);
  return problem;
}

}  // namespace ipusim::compiler
