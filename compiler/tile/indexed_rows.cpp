#include "compiler/tile/indexed_rows.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "spec/machine/timing.hpp"

namespace ipusim::compiler {
namespace {

Shape strides_in_order(const Shape& extents, const Shape& order) {
  const Shape nested = row_major_strides(pick(extents, order));
  Shape strides(extents.size());
  for (size_t i = 0; i < order.size(); ++i) strides[order[i]] = nested[i];
  return strides;
}

/// Makes one loop of `loop` and of an axis that lies outside it, if their steps allow that.
bool extend_loop(RowLoops::Loop& loop, const RowLoops::Loop& axis) {
  if (loop.count == 1) {
    loop = axis;
    return true;
  }
  if (axis.table_step != loop.count * loop.table_step || axis.list_step != loop.count * loop.list_step) return false;
  loop.count *= axis.count;
  return true;
}

}  // namespace

IndexedShape::IndexedShape(const TensorType& table_type, const Shape& indices, size_t indexed_axis)
    : table(table_type.shape),
      element_size(size_of(table_type.type)),
      axis(indexed_axis),
      lookups(indices.size() == 1 ? indices[0] : indices[axis]),
      list_order(all_axes(table.size())) {
  Shape others;
  for (const int64_t each : all_axes(table.size())) {
    const bool indexed = each == static_cast<int64_t>(axis);
    const bool grouped = !indexed && indices.size() > 1 && indices[each] > 1;
    (grouped ? group_axes : others).push_back(each);
    if (!indexed && !grouped) column_axes.push_back(each);
  }
  // With the groups outermost, any box can be done. The tensors' own order saves a transposition where it also can.
  Shape every_box(table.size());
  std::ranges::transform(table, every_box.begin(), [](int64_t extent) { return std::min<int64_t>(extent, 2); });
  every_box[axis] = 2;
  const auto loops = RowLoops::of(*this, every_box, list_order, 2);
  if (!loops || (loops->outer.count > 1 && loops->inner.list_step > 1)) list_order = joined({group_axes, others});
}

std::optional<RowLoops> RowLoops::of(const IndexedShape& shape, const Shape& table_box, const Shape& table_order,
                                     int64_t lookups) {
  Shape list_box = table_box;
  list_box[shape.axis] = lookups;
  const Shape table_steps = strides_in_order(table_box, table_order);
  const Shape list_steps = strides_in_order(list_box, shape.list_order);
  RowLoops loops{.rows = {table_box[shape.axis], table_steps[shape.axis], 0},
                 .lookups = {lookups, 0, list_steps[shape.axis]}};
  for (size_t i = shape.list_order.size(); i-- > 0;) {
    const int64_t axis = shape.list_order[i];
    if (axis == static_cast<int64_t>(shape.axis) || table_box[axis] == 1) continue;
    const Loop loop{table_box[axis], table_steps[axis], list_steps[axis]};
    if (std::ranges::count(shape.group_axes, axis) > 0) {
      if (!extend_loop(loops.groups, loop)) return std::nullopt;
      continue;
    }
    // The vector unit has 16 bits for the step from column to column.
    const bool is_near = std::max(loop.table_step, loop.list_step) <= std::numeric_limits<int16_t>::max();
    const bool is_inner =
        loops.outer.count == 1 && (is_near || loops.inner.count > 1) && extend_loop(loops.inner, loop);
    if (!is_inner && !extend_loop(loops.outer, loop)) return std::nullopt;
  }
  return loops;
}

IndexedRows::IndexedRows(const Machine& machine, const IndexedShape& shape, const RowLoops& loops, Direction direction)
    : loops_(loops),
      direction_(direction),
      table_rows_(shape.rows()),
      element_size_(shape.element_size),
      slice_axis_(loops.outer.count >= std::min(machine.tile.workers, loops.inner.count) ? isa::SliceAxis::rows
                                                                                         : isa::SliceAxis::columns) {
  using Range = abi::IndexedRows::Range;
  // The vertex's instructions: to start, for each group, for each index, and the more for one that names its own row.
  constexpr double start_issues = 100;
  constexpr double group_issues = 14;
  constexpr double index_issues = 6;
  constexpr double hit_issues = 17;
  const bool by_rows = slice_axis_ == isa::SliceAxis::rows;
  const bool dense = loops.inner.table_step <= 1 && loops.inner.list_step <= 1;
  const int64_t lane_bytes = dense ? element_size_ : machine.vector.bytes_per_issue;
  const std::array extents = {loops.groups.count, loops.lookups.count, loops.rows.count,
                              by_rows ? loops.outer.count : loops.inner.count};
  const auto cycles_of = [&](const std::array<int64_t, Range::range_count>& own) {
    const auto operation = static_cast<double>(
        vector_issues(machine, isa::VectorOp::imove, by_rows ? own[Range::slices] : loops.outer.count,
                      by_rows ? loops.inner.count : own[Range::slices], lane_bytes));
    const auto indices = static_cast<double>(own[Range::groups] * own[Range::lookups]);
    const double hits =
        std::max(1.0, indices * static_cast<double>(own[Range::rows]) / static_cast<double>(table_rows_));
    return static_cast<double>(machine.tile.workers) *
           (start_issues + group_issues * static_cast<double>(own[Range::groups]) + index_issues * indices +
            hits * (hit_issues + operation));
  };

  share_ = extents[shared_];
  cycles_ = cycles_of(extents);
  // Updates of one row must be done in order, so the workers of a scatter cannot share out the lookups.
  for (const Range range :
       {Range::groups, direction == Direction::gather ? Range::lookups : Range::rows, Range::slices}) {
    auto own = extents;
    own[range] = ceil_div(extents[range], machine.tile.workers);
    if (const double cycles = cycles_of(own); cycles < cycles_) {
      cycles_ = cycles;
      shared_ = range;
      share_ = own[range];
      workers_ = ceil_div(extents[range], share_);
    }
  }
}

Vertex IndexedRows::vertex(TileId tile, const Arguments& arguments) const {
  const auto word = [](int64_t value) { return static_cast<uint32_t>(value); };
  const auto operand = [&](int64_t RowLoops::Loop::*step) {
    return abi::IndexedRows::Operand{0, word(loops_.groups.*step * element_size_),
                                     word(loops_.lookups.*step * element_size_),
                                     word(loops_.rows.*step * element_size_)};
  };
  const auto matrix = [&](int64_t RowLoops::Loop::*step) {
    return isa::VectorOperand{0, static_cast<int32_t>(loops_.outer.*step),
                              static_cast<int16_t>(loops_.inner.count > 1 ? loops_.inner.*step : 1), arguments.type, 0};
  };
  const bool gathers = direction_ == Direction::gather;
  const auto to = gathers ? &RowLoops::Loop::list_step : &RowLoops::Loop::table_step;
  const auto from = gathers ? &RowLoops::Loop::table_step : &RowLoops::Loop::list_step;
  const int64_t slices = slice_axis_ == isa::SliceAxis::rows ? loops_.outer.count : loops_.inner.count;

  Vertex vertex{tile, "indexed_rows", word(workers_)};
  vertex.append(abi::IndexedRows{
      .share = word(share_),
      .shared = shared_,
      .extents = {word(loops_.groups.count), word(loops_.lookups.count), word(loops_.rows.count), word(slices)},
      .table_rows = word(table_rows_),
      .wrap = arguments.wraps ? word(table_rows_) : 0,
      .label = arguments.label,
      .first_row = word(arguments.first_row),
      .to = operand(to),
      .from = operand(from)});
  vertex.refer(offsetof(abi::IndexedRows, indices), arguments.indices);
  vertex.refer(offsetof(abi::IndexedRows, to), gathers ? arguments.list : arguments.table);
  vertex.refer(offsetof(abi::IndexedRows, from), gathers ? arguments.table : arguments.list);
  isa::VectorOperation operation{.op = arguments.op,
                                 .slice_axis = slice_axis_,
                                 .rows = word(loops_.outer.count),
                                 .columns = word(loops_.inner.count),
                                 .result = matrix(to),
                                 .sources = {matrix(from), matrix(to)}};
  arguments.checks.apply_to(operation);
  vertex.append(operation);
  return vertex;
}

}  // namespace ipusim::compiler
