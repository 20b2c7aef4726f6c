#pragma once

// What the planner and the lowering must see alike in an element-wise operation or a reduction: the vector unit's
// formula, and the arrays that each cell gives it.

#include "compiler/plan/bindings.hpp"
#include "compiler/tile/fold_stages.hpp"

namespace ipusim::compiler {

/// A formula's instructions, without checks. An input that is a literal becomes an immediate, and the others become
/// arrays in their order.
VectorFormula vector_formula(const Bindings& bindings, const Elementwise& formula, std::span<const View> inputs);

/// The view with extent 1 along the axes on which it repeats an element. The vector unit does the repeating.
View without_repeats(View view);

/// Such a view's part of a box, stored densely in `order`.
VectorArray dense_array(DataType type, const Shape& view_shape, Shape box, const Shape& order);

/// The box of a reduction's operands that a cell with these extents folds.
Shape folded_box(const FoldForm& form, Shape extents);

/// The axes of that box, and the order and strides of the cell's result. The caller adds the inputs and the operation.
FoldProblem fold_problem(const FoldForm& form, const Shape& extents, DataType result_type, const Shape& result_order);

}  // namespace ipusim::compiler
