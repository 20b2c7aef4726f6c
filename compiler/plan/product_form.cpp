#include "compiler/plan/product_form.hpp"

#include <algorithm>

#include "compiler/graph/coding.hpp"

namespace ipusim::compiler {
namespace {

/// The axes of a rank in order, but with the last one moved to `place`.
Shape with_last_at(size_t rank, ptrdiff_t place) {
  Shape order = all_axes(rank);
  std::rotate(order.begin() + place, order.end() - 1, order.end());
  return order;
}

/// A transposed product is a plain matmul, whose rows are the features and whose features are the rows.
ContractionShape plain_matmul(const ContractionShape& shape) { return {shape.form, {1}, {1}, {1}, shape.scaling}; }

Shape transposed_work(const Shape& work) {
  const int64_t rows = element_count(part_of(work, ContractionShape::batch_axis, work.size() - 1));
  return {work[ContractionShape::channel_axis], work[ContractionShape::group_axis], 1, work.back(), rows};
}

Shape transposed_granules(const Machine& machine, const ContractionShape& shape, const Shape& work) {
  const Shape plain = plain_matmul(shape).granules(machine, transposed_work(work));
  Shape result(work.size(), 1);
  result[ContractionShape::channel_axis] = plain[ContractionShape::channel_axis];
  result[ContractionShape::group_axis] = plain[ContractionShape::group_axis];
  size_t innermost = work.size() - 2;
  while (innermost > ContractionShape::batch_axis && work[innermost] == 1) --innermost;
  result[innermost] = std::min(plain.back(), work[innermost]);
  return result;
}

}  // namespace

Shape ProductForm::input_order() const {
  const size_t rank = shape.kernel.size() + 3;
  return transposed ? with_last_at(rank, 1) : all_axes(rank);
}

Shape ProductForm::weight_order() const {
  const size_t rank = shape.kernel.size() + 3;
  return transposed ? with_last_at(rank, static_cast<ptrdiff_t>(rank) - 2) : all_axes(rank);
}

Shape ProductForm::result_order() const {
  const size_t rank = shape.kernel.size() + 4;
  return transposed ? with_last_at(rank, ContractionShape::batch_axis) : all_axes(rank);
}

Shape ProductForm::weight_box(const Shape& work) const {
  Shape box = {work[ContractionShape::group_axis]};
  for (const int64_t taps : shape.kernel) box.push_back(taps);
  box.push_back(work[ContractionShape::channel_axis]);
  box.push_back(work.back());
  return box;
}

Shape ProductForm::part_of_cell(Shape cell) const {
  for (size_t axis = 0; axis < cell.size(); ++axis)
    cell[axis] = std::clamp<int64_t>(cell[axis] - first[axis], 0, extents[axis]);
  return cell;
}

std::optional<OperandConversion> ProductForm::conversion(const Machine& machine, size_t operand,
                                                         const Shape& work) const {
  const std::optional<DataType> type = conversions[operand];
  if (!type) return std::nullopt;
  if (operand == 0) return OperandConversion(machine, stored[0], *type, shape.input_box(work), input_order());
  return OperandConversion(machine, stored[1], *type, weight_box(work), weight_order());
}

MatrixNest ProductForm::nest(const Machine& machine, const Shape& work) const {
  if (transposed) return {machine, plain_matmul(shape), transposed_work(work)};
  return {machine, shape, work};
}

Shape ProductForm::granules(const Machine& machine, const Shape& work) const {
  Shape result = transposed ? transposed_granules(machine, shape, work) : shape.granules(machine, work);
  int64_t& channels = result[ContractionShape::channel_axis];
  const int64_t multiple = cut_multiple(stored[1].coding);
  channels = std::min(round_up(channels, multiple), work[ContractionShape::channel_axis]);
  return result;
}

}  // namespace ipusim::compiler
