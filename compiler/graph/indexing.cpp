#include "compiler/graph/indexing.hpp"

#include <algorithm>

#include "compiler/graph/evaluate.hpp"
#include "compiler/graph/math.hpp"
#include "spec/error.hpp"

namespace ipusim::compiler {
namespace {

/// Known indices that step evenly are a view. Others that are known are at least checked here.
std::optional<Tensor> as_slice(Tensor x, Tensor indices, size_t axis) {
  const int64_t extent = x.shape()[axis];
  std::vector<int64_t> values = evaluate(indices).integers();
  for (int64_t& value : values) {
    if (value < -extent || value >= extent)
      throw InputError("index {} is out of range for an axis of {}", value, extent);
    if (value < 0) value += extent;
  }
  const int64_t step = values.size() > 1 ? values[1] - values[0] : 0;
  if (std::ranges::adjacent_find(values, [&](int64_t a, int64_t b) { return b - a != step; }) != values.end())
    return std::nullopt;
  Shape shape = x.shape();
  Shape strides = row_major_strides(shape);
  const int64_t offset = values[0] * strides[axis];
  shape[axis] = std::ssize(values);
  strides[axis] *= step;
  return strided(x, shape, offset, strides);
}

/// Coordinates, joined into an index of the flattened axes.
struct FlatIndex {
  Tensor value;

  void append(Tensor coordinate, int64_t extent) {
    // Looking it up on its own axis turns a negative one round, and reports one that is out of range.
    const Tensor checked = gather(positions(coordinate.graph(), {extent}, 0), coordinate);
    value = value ? value * static_cast<double>(extent) + checked : checked;
  }
};

}  // namespace

Tensor gather(Tensor x, Tensor indices, int64_t axis) {
  if (indices.dtype() != DataType::int32)
    throw InputError("indices must be integers, not {}", name_of(indices.dtype()));
  const size_t index = checked_axis(axis, x.rank());
  const int64_t extent = x.shape()[index];
  const Shape outer = part_of(x.shape(), 0, index);
  const Shape inner = part_of(x.shape(), index + 1);
  const Shape shape = joined({outer, indices.shape(), inner});
  check_shape(shape);
  if (element_count(shape) == 0) return x.graph().filled({x.dtype(), shape}, 0);
  if (extent == 0 || extent >= highest_value(DataType::int32)) throw InputError("cannot index an axis of {}", extent);
  if (const auto view = indices.node().known ? as_slice(x, indices, index) : std::nullopt) return reshape(*view, shape);

  const Tensor table = reshape(move_axis(x, axis, 0), {extent, x.elements() / extent});
  const Tensor rows =
      x.graph().add(Gather{}, {table, flatten(indices)}, {x.dtype(), {indices.elements(), table.shape()[1]}});
  return reshape(move_axis(reshape(rows, {indices.elements(), element_count(outer), element_count(inner)}), 0, 1),
                 shape);
}

Tensor gather_elements(Tensor x, Tensor indices, int64_t axis) {
  if (indices.rank() != x.rank()) throw InputError("the indices need {} axes, as the data has", x.rank());
  const size_t index = checked_axis(axis, x.rank());
  FlatIndex flat;
  for (size_t i = 0; i < x.rank(); ++i)
    flat.append(i == index ? indices : positions(x.graph(), indices.shape(), i), x.shape()[i]);
  return gather(flatten(x), flat.value);
}

Tensor gather_points(Tensor x, Tensor indices, size_t batch_axes) {
  if (indices.rank() <= batch_axes || indices.shape().back() < 1 || batch_axes + indices.shape().back() > x.rank()) {
    throw InputError("indices of {} do not fit data of {}", to_string(indices.shape()), to_string(x.shape()));
  }
  const size_t indexed = batch_axes + indices.shape().back();
  const Shape points = part_of(indices.shape(), 0, indices.rank() - 1);
  FlatIndex flat;
  for (size_t i = 0; i < indexed; ++i) {
    const auto column = static_cast<int64_t>(i - batch_axes);
    flat.append(
        i < batch_axes ? positions(x.graph(), points, i) : squeeze(slice(indices, -1, column, column + 1), {-1}),
        x.shape()[i]);
  }
  return gather(reshape(x, joined({{element_count(part_of(x.shape(), 0, indexed))}, part_of(x.shape(), indexed)})),
                flat.value);
}

}  // namespace ipusim::compiler
