#include "compiler/ops/indexing.hpp"

#include <algorithm>

#include "compiler/graph/evaluate.hpp"
#include "compiler/ops/math.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

/// More indices than this are not worked out on the host just to see whether they make a view.
constexpr int64_t most_inspected = 1 << 22;

/// Known indices that step evenly are a view. Others that are known are at least checked here.
std::optional<Tensor> as_slice(Tensor x, Tensor indices, size_t axis, bool wraps) {
  const int64_t extent = x.shape()[axis];
  std::vector<int64_t> values = evaluate(indices).integers();
  for (int64_t& value : values) {
    if (value < (wraps ? -extent : 0) || value >= extent)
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

void check_indices(Tensor indices) {
  if (indices.dtype() != DataType::int32)
    throw InputError("indices must be integers, not {}", name_of(indices.dtype()));
}

void check_indexable(int64_t extent) {
  if (extent == 0 || extent >= highest_value(DataType::int32)) throw InputError("cannot index an axis of {}", extent);
}

Tensor flat_element_indices(Tensor x, Tensor indices, int64_t axis) {
  if (indices.rank() != x.rank()) throw InputError("the indices need {} axes, as the data has", x.rank());
  const size_t index = checked_axis(axis, x.rank());
  FlatIndex flat;
  for (size_t i = 0; i < x.rank(); ++i)
    flat.append(i == index ? indices : positions(x.graph(), indices.shape(), i), x.shape()[i]);
  return flat.value;
}

/// The tensor with its indexed axes joined, and the points as indices of that.
std::pair<Tensor, Tensor> flat_points(Tensor x, Tensor indices, size_t batch_axes) {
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
  return {reshape(x, joined({{element_count(part_of(x.shape(), 0, indexed))}, part_of(x.shape(), indexed)})),
          flat.value};
}

Tensor scatter_along(Tensor x, Tensor indices, Tensor updates, int64_t axis, const Scatter& op) {
  check_indices(indices);
  const size_t index = checked_axis(axis, x.rank());
  const Shape outer = part_of(x.shape(), 0, index);
  const Shape inner = part_of(x.shape(), index + 1);
  if (const TensorType type{x.dtype(), joined({outer, indices.shape(), inner})}; updates.type() != type) {
    throw InputError("the updates must be {}, not {}", to_string(type), to_string(updates.type()));
  }
  const bool accumulates = op.op == ScalarOp::add || op.op == ScalarOp::mul;
  if (accumulates ? x.dtype() == DataType::boolean
                  : op.op != ScalarOp::cast && op.op != ScalarOp::min && op.op != ScalarOp::max) {
    throw InputError("cannot scatter {} with {}", name_of(x.dtype()), info_of(op.op).name);
  }
  if (updates.elements() == 0) return x;
  check_indexable(x.shape()[index]);
  const Tensor turned = move_axis(x, axis, 0);
  const int64_t columns = x.elements() / x.shape()[index];
  const Tensor rows =
      reshape(move_axis(reshape(updates, {element_count(outer), indices.elements(), element_count(inner)}), 1, 0),
              {indices.elements(), columns});
  const auto primitive = [&](Tensor table) {
    return x.graph().add(
        op, {table, flatten(indices), table.dtype() == rows.dtype() ? rows : cast(rows, table.dtype())}, table.type());
  };
  const Tensor table = reshape(turned, {x.shape()[index], columns});
  return move_axis(reshape(accumulates ? in_single_precision(table, primitive) : primitive(table), turned.shape()), 0,
                   axis);
}

/// The indices of a slice along each of its axes.
Tensors slice_indices(Tensor x, Tensor starts, const Shape& axes, const Shape& sizes) {
  check_indices(starts);
  if (starts.elements() != std::ssize(axes) || sizes.size() != axes.size()) {
    throw InputError("{} axes need as many starts and sizes, not {} and {}", axes.size(), starts.elements(),
                     sizes.size());
  }
  Tensors indices;
  for (const int64_t axis : checked_axes(axes, x.rank())) {
    const auto i = std::ssize(indices);
    if (sizes[i] < 0 || sizes[i] > x.shape()[axis])
      throw InputError("axis {} of {} has no slice of {}", axis, to_string(x.shape()), sizes[i]);
    const Tensor start = slice(flatten(starts), 0, i, i + 1);
    indices.push_back(sizes[i] == 1 ? start : start + positions(x.graph(), {sizes[i]}, 0));
  }
  return indices;
}

}  // namespace

Tensor gather(Tensor x, Tensor indices, int64_t axis) { return gather(x, indices, axis, Gather{}); }

Tensor gather(Tensor x, Tensor indices, int64_t axis, const Gather& options) {
  check_indices(indices);
  if (!(options.memory_proportion >= 0 && options.memory_proportion <= 1)) {
    throw InputError("a proportion of memory is from 0 to 1, not {}", options.memory_proportion);
  }
  const size_t index = checked_axis(axis, x.rank());
  const int64_t extent = x.shape()[index];
  const Shape outer = part_of(x.shape(), 0, index);
  const Shape inner = part_of(x.shape(), index + 1);
  const Shape shape = joined({outer, indices.shape(), inner});
  check_shape(shape);
  if (element_count(shape) == 0) return x.graph().filled({x.meant_dtype(), shape}, 0);
  check_indexable(extent);
  const bool inspected = indices.node().known && indices.elements() <= most_inspected;
  if (const auto view = inspected ? as_slice(x, indices, index, options.wraps) : std::nullopt)
    return reshape(*view, shape);

  const Tensor table = reshape(move_axis(x, axis, 0), {extent, x.elements() / extent});
  const Tensor rows =
      x.graph().add(options, {table, flatten(indices)}, {x.dtype(), {indices.elements(), table.shape()[1]}});
  return reshape(move_axis(reshape(rows, {indices.elements(), element_count(outer), element_count(inner)}), 0, 1),
                 shape);
}

Tensor gather_elements(Tensor x, Tensor indices, int64_t axis) {
  return gather(flatten(x), flat_element_indices(x, indices, axis));
}

Tensor gather_points(Tensor x, Tensor indices, size_t batch_axes) {
  const auto [table, rows] = flat_points(x, indices, batch_axes);
  return gather(table, rows);
}

Tensor scatter(Tensor x, Tensor indices, Tensor updates, int64_t axis, ScalarOp op) {
  return scatter_along(x, indices, updates, axis, {op});
}

Tensor scatter_elements(Tensor x, Tensor indices, Tensor updates, int64_t axis, ScalarOp op) {
  return reshape(scatter(flatten(x), flat_element_indices(x, indices, axis), updates, 0, op), x.shape());
}

Tensor scatter_points(Tensor x, Tensor indices, Tensor updates, ScalarOp op) {
  const auto [table, rows] = flat_points(x, indices, 0);
  return reshape(scatter(table, rows, updates, 0, op), x.shape());
}

Tensor dynamic_slice(Tensor x, Tensor starts, const Shape& axes, const Shape& sizes) {
  const Tensors indices = slice_indices(x, starts, axes, sizes);
  for (size_t i = 0; i < axes.size(); ++i) x = gather(x, indices[i], axes[i], {.wraps = false});
  return x;
}

Tensor dynamic_update(Tensor x, Tensor starts, Tensor update, const Shape& axes) {
  const Tensors indices = slice_indices(x, starts, axes, pick(update.shape(), checked_axes(axes, update.rank())));
  // Cut down one axis at a time, then put each part back into the one that it came from.
  Tensors parts = {x};
  for (size_t i = 0; i + 1 < axes.size(); ++i)
    parts.push_back(gather(parts.back(), indices[i], axes[i], {.wraps = false}));
  for (size_t i = axes.size(); i-- > 0;)
    update = scatter_along(parts[i], indices[i], update, axes[i], {ScalarOp::cast, false});
  return update;
}

}  // namespace ipusim::compiler
