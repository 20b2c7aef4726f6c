#include "compiler/ops/indexing.hpp"

#include <algorithm>
#include <set>

#include "compiler/graph/evaluate.hpp"
#include "compiler/ops/math.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

/// More indices than this are not worked out on the host just to see whether they make a view.
constexpr int64_t most_inspected = 1 << 22;

/// The name of a constant without values, from which the tensor is worked out.
std::string absent_origin(Tensor x) {
  const auto& nodes = x.graph().module().nodes;
  std::set<NodeId> pending = {x.id()};
  while (true) {
    const Node& node = nodes[pending.extract(std::prev(pending.end())).value()];
    if (const auto* constant = node.as<Constant>(); constant != nullptr && constant->value.is_absent())
      return node.label;
    pending.insert(node.inputs.begin(), node.inputs.end());
  }
}

/// The indices without any that count from the end, if they are known and few. Throws InputError for one out of range.
std::optional<std::vector<int64_t>> inspected(Tensor indices, int64_t extent, bool wraps) {
  if (!indices.node().known || indices.elements() > most_inspected) return std::nullopt;
  const HostTensor known = evaluate(indices);
  if (known.is_absent()) {
    throw InputError("'{}' has no values, but they decide how these indices are compiled; keep that tensor in the file",
                     absent_origin(indices));
  }
  std::vector<int64_t> values = known.integers();
  for (int64_t& value : values) {
    if (value < (wraps ? -extent : 0) || value >= extent)
      throw InputError("index {} is out of range for an axis of {}", value, extent);
    if (value < 0) value += extent;
  }
  return values;
}

/// Known indices that step evenly are a view.
std::optional<Tensor> as_slice(Tensor x, const std::vector<int64_t>& values, size_t axis) {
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

Tensor counted_from_start(Tensor indices, int64_t extent) {
  return select(less(indices, 0), minimum(indices, 0) + static_cast<double>(extent), indices);
}

/// Coordinates, joined into an index of the flattened axes.
struct FlatIndex {
  Tensor value;

  void append(Tensor coordinate, int64_t extent) {
    // A lookup in zeros reports a coordinate that is beyond its own axis, and needs only one of them on a tile.
    const Tensor zero = gather(coordinate.graph().filled({DataType::int32, {extent}}, 0), coordinate);
    const Tensor checked = counted_from_start(coordinate, extent) + zero;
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

/// The shape of a gather's result and of a scatter's updates.
Shape list_shape(Tensor x, Tensor indices, size_t axis) {
  check_indices(indices);
  Shape shape = x.shape();
  bool fits = indices.rank() == 1 || indices.rank() == x.rank();
  for (size_t i = 0; fits && indices.rank() > 1 && i < x.rank(); ++i)
    fits = i == axis || indices.shape()[i] == 1 || indices.shape()[i] == shape[i];
  if (!fits || axis >= x.rank())
    throw InputError("indices of {} do not fit data of {}", to_string(indices.shape()), to_string(shape));
  shape[axis] = indices.shape()[indices.rank() == 1 ? 0 : axis];
  return shape;
}

void check_updates(Tensor x, Tensor updates, const Shape& shape) {
  if (const TensorType type{x.dtype(), shape}; updates.type() != type)
    throw InputError("the updates must be {}, not {}", to_string(type), to_string(updates.type()));
}

/// Indices that are the same all along an axis then pick whole rows, which is far quicker than element by element.
Tensor without_repeats(Tensor indices, size_t indexed_axis) {
  const auto* view = indices.node().as<Strided>();
  const Shape strides = view != nullptr && indices.rank() > 1 ? view->strides : Shape{};
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (axis != indexed_axis && strides[axis] == 0) indices = slice(indices, static_cast<int64_t>(axis), 0, 1);
  }
  return indices;
}

/// The part of `x` that indices reach which are for single elements along `axis`, or for the first `axes` only.
Tensor reached_part(Tensor x, const Shape& indices, size_t axes, std::optional<size_t> axis) {
  for (size_t i = 0; i < axes; ++i) {
    if (i == axis) continue;
    if (indices[i] > x.shape()[i]) throw InputError("index {0} is out of range for an axis of {0}", x.shape()[i]);
    x = slice(x, static_cast<int64_t>(i), 0, indices[i]);
  }
  return x;
}

Tensor element_table(Tensor x, Tensor indices, size_t axis) {
  check_indices(indices);
  if (indices.rank() != x.rank()) throw InputError("the indices need {} axes, as the data has", x.rank());
  return reached_part(x, indices.shape(), x.rank(), axis);
}

/// The tensor with its indexed axes joined, and the points as indices of that axis.
std::pair<Tensor, Tensor> flat_points(Tensor x, Tensor indices, size_t batch_axes) {
  check_indices(indices);
  if (indices.rank() <= batch_axes || indices.shape().back() < 1 || batch_axes + indices.shape().back() > x.rank()) {
    throw InputError("indices of {} do not fit data of {}", to_string(indices.shape()), to_string(x.shape()));
  }
  x = reached_part(x, indices.shape(), batch_axes, std::nullopt);
  const int64_t coordinates = indices.shape().back();
  if (coordinates == 1) return {x, squeeze(indices, {-1})};
  const Shape indexed = part_of(x.shape(), batch_axes, batch_axes + coordinates);
  FlatIndex flat;
  for (int64_t i = 0; i < coordinates; ++i) flat.append(squeeze(slice(indices, -1, i, i + 1), {-1}), indexed[i]);
  return {reshape(x, joined({part_of(x.shape(), 0, batch_axes),
                             {element_count(indexed)},
                             part_of(x.shape(), batch_axes + coordinates)})),
          flat.value};
}

/// Folds in float32 without widening the whole table. The rows that are named are taken out, and each update is folded
/// into the first copy of its row. Those totals then replace the rows, in place.
Tensor put_in_named_rows(Tensor x, Tensor indices, Tensor updates, const Scatter& op) {
  const Tensor rows = take_along(x, indices, {.wraps = op.wraps, .axis = op.axis});
  const int64_t count = indices.elements();
  const Tensor named = counted_from_start(indices, x.shape()[op.axis]);
  const Tensor places =
      select(equal(reshape(named, {count, 1}), named), positions(x.graph(), {count}, 0), static_cast<double>(count));
  const Tensor first = flatten(reduce(places, ScalarOp::min, {1}));
  const Tensor totals = put_along(widened(rows), first, widened(updates), op);
  return put_along(x, indices, take_along(cast(totals, x.dtype()), first, {.axis = op.axis}),
                   {ScalarOp::cast, op.wraps, op.axis});
}

Tensor scatter_along(Tensor x, Tensor indices, Tensor updates, int64_t axis, Scatter op) {
  check_indices(indices);
  op.axis = checked_axis(axis, x.rank());
  const Shape outer = part_of(x.shape(), 0, op.axis);
  const Shape inner = part_of(x.shape(), op.axis + 1);
  check_updates(x, updates, joined({outer, indices.shape(), inner}));
  return put_along(x, flatten(indices), reshape(updates, joined({outer, {indices.elements()}, inner})), op);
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

Tensor take_along(Tensor x, Tensor indices, const Gather& op) {
  const Shape shape = list_shape(x, indices, op.axis);
  if (element_count(shape) == 0) return x.graph().filled({x.meant_dtype(), shape}, 0);
  check_indexable(x.shape()[op.axis]);
  return x.graph().add(op, {x, without_repeats(indices, op.axis)}, {x.dtype(), shape});
}

Tensor put_along(Tensor x, Tensor indices, Tensor updates, const Scatter& op) {
  check_updates(x, updates, list_shape(x, indices, op.axis));
  const bool accumulates = op.op == ScalarOp::add || op.op == ScalarOp::mul;
  if (accumulates ? x.dtype() == DataType::boolean
                  : op.op != ScalarOp::cast && op.op != ScalarOp::min && op.op != ScalarOp::max) {
    throw InputError("cannot scatter {} with {}", name_of(x.dtype()), info_of(op.op).name);
  }
  if (updates.elements() == 0) return x;
  check_indexable(x.shape()[op.axis]);
  const int64_t count = updates.shape()[op.axis];
  // With one update for a row there is only one rounding anyway.
  if (!accumulates || !is_narrow_float(x.dtype()) || count == 1)
    return x.graph().add(op, {x, without_repeats(indices, op.axis), updates}, x.type());
  // Finding the first copy of each row compares every two indices, which must be less work than widening the table.
  if (indices.rank() == 1 && 4 * count <= x.shape()[op.axis] && count * count <= x.elements() / 4)
    return put_in_named_rows(x, indices, updates, op);
  return cast(put_along(widened(x), indices, widened(updates), op), x.dtype());
}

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
  if (const auto values = inspected(indices, extent, options.wraps)) {
    if (const auto view = as_slice(x, *values, index)) return reshape(*view, shape);
  }
  Gather op = options;
  op.axis = options.tied ? 0 : index;
  if (!options.tied) return reshape(take_along(x, flatten(indices), op), shape);
  // A matmul can only share a matrix.
  const Tensor rows = take_along(reshape(move_axis(x, axis, 0), {extent, x.elements() / extent}), flatten(indices), op);
  return reshape(move_axis(reshape(rows, {indices.elements(), element_count(outer), element_count(inner)}), 0, 1),
                 shape);
}

Tensor gather_elements(Tensor x, Tensor indices, int64_t axis) {
  const size_t index = checked_axis(axis, x.rank());
  const Tensor table = element_table(x, indices, index);
  inspected(indices, x.shape()[index], true);
  return take_along(table, indices, {.axis = index});
}

Tensor gather_points(Tensor x, Tensor indices, size_t batch_axes) {
  const auto [table, rows] = flat_points(x, indices, batch_axes);
  if (batch_axes == 0) return gather(table, rows);
  inspected(rows, table.shape()[batch_axes], true);
  const Shape inner = part_of(table.shape(), batch_axes + 1);
  const Shape lists = joined({part_of(rows.shape(), 0, batch_axes),
                              {element_count(part_of(rows.shape(), batch_axes))},
                              Shape(inner.size(), 1)});
  return reshape(take_along(table, reshape(rows, lists), {.axis = batch_axes}), joined({rows.shape(), inner}));
}

Tensor scatter(Tensor x, Tensor indices, Tensor updates, int64_t axis, ScalarOp op) {
  return scatter_along(x, indices, updates, axis, {op});
}

Tensor scatter_elements(Tensor x, Tensor indices, Tensor updates, int64_t axis, ScalarOp op) {
  const size_t index = checked_axis(axis, x.rank());
  const Tensor table = element_table(x, indices, index);
  inspected(indices, x.shape()[index], true);
  Tensor result = put_along(table, indices, updates, {op, true, index});
  // What lies beyond the indices along each other axis is put back.
  for (size_t i = 0; i < x.rank(); ++i) {
    if (result.shape()[i] == x.shape()[i]) continue;
    Shape rest = result.shape();
    rest[i] = x.shape()[i];
    const auto along = static_cast<int64_t>(i);
    result = concat({result, slice(reached_part(x, rest, x.rank(), index), along, result.shape()[i], rest[i])}, along);
  }
  return result;
}

Tensor scatter_points(Tensor x, Tensor indices, Tensor updates, ScalarOp op) {
  const auto [table, rows] = flat_points(x, indices, 0);
  inspected(rows, table.shape()[0], true);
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
