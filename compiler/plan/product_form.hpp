#pragma once

#include "compiler/graph/strides.hpp"
#include "compiler/plan/product_formats.hpp"

namespace ipusim::compiler {

/// The form of a task that multiplies. The axes of its work are those of ContractionShape.
struct ProductForm {
  ContractionShape shape;
  /// The matrix unit holds the input and streams the weights past it, which is quicker if the input has few rows. The
  /// boxes of both operands and of the result are then transposed. Only a kernel of one tap allows it.
  bool transposed = false;
  /// The part of each cell that the task does: at most `extents` along each axis, from `first`. A cell whose operands
  /// do not fit on its tile at once takes several tasks, called *passes*. Those that start past the first channel add
  /// to the result.
  Shape first;
  Shape extents;
  /// For the input and for the weights: how it is stored, and the type that each tile converts its box to, if any. The
  /// task's operands are the input, the weights, and those of the weights' parameters that are no literals.
  std::array<StoredFormat, 2> stored;
  std::array<std::optional<DataType>, 2> conversions;

  /// The orders in which a tile stores the axes of the input, of the weights and of the work's result.
  [[nodiscard]] Shape input_order() const;
  [[nodiscard]] Shape weight_order() const;
  [[nodiscard]] Shape result_order() const;

  /// The box of the weights, [groups, kernel..., channels, features], that a box of work reads.
  [[nodiscard]] Shape weight_box(const Shape& work) const;
  /// What the task does of a cell with these extents. It is empty along an axis if the cell ends before `first`.
  [[nodiscard]] Shape part_of_cell(Shape cell) const;
  /// How a tile converts the input (0) or the weights (1) for a box of work, if it must.
  [[nodiscard]] std::optional<OperandConversion> conversion(const Machine& machine, size_t operand,
                                                            const Shape& work) const;
  /// How the matrix unit does a box of work.
  [[nodiscard]] MatrixNest nest(const Machine& machine, const Shape& work) const;
  /// For each axis of the work, the multiple at which a cut wastes nothing of the matrix unit. The channels of
  /// coded weights can be cut nowhere else.
  [[nodiscard]] Shape granules(const Machine& machine, const Shape& work) const;
};

}  // namespace ipusim::compiler
