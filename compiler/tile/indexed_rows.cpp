#include "compiler/tile/indexed_rows.hpp"

#include <algorithm>
#include <limits>

#include "spec/machine/timing.hpp"

namespace ipusim::compiler {
namespace {

// The vertex's instructions: to start, for each group, for each index, and the more for one that names its own row.
constexpr double row_start_issues = 80;
constexpr double row_group_issues = 22;
constexpr double row_index_issues = 7;
constexpr double row_hit_issues = 19;
/// All the instructions of the vertex for a single index.
constexpr double single_row_issues = 24;
/// A gather's instructions for each index, wherever its row is.
constexpr double lookup_issues = 19;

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
                                                                                         : isa::SliceAxis::columns),
      sharing_(best_sharing(machine, static_cast<double>(loops.lookups.count))) {
  if (direction == Direction::gather || loops.groups.count > 1 || loops.rows.count == table_rows_) return;
  // Every worker of a scatter reads all the indices, unless they first share the search for the few that matter.
  const int64_t workers = machine.tile.workers;
  const int64_t share = ceil_div(loops.lookups.count, workers);
  const double finding = static_cast<double>(workers) *
                         (row_start_issues + row_group_issues + row_index_issues * static_cast<double>(share));
  const int64_t hits = loops.lookups.count * loops.rows.count / table_rows_;
  const Sharing linked = best_sharing(machine, static_cast<double>(workers + hits));
  if (finding + linked.cycles >= sharing_.cycles) return;
  sharing_ = linked;
  finding_share_ = share;
  finding_cycles_ = finding;
}

std::array<int64_t, abi::IndexedRows::range_count> IndexedRows::extents() const {
  return {loops_.groups.count, loops_.lookups.count, loops_.rows.count,
          slice_axis_ == isa::SliceAxis::rows ? loops_.outer.count : loops_.inner.count};
}

IndexedRows::Sharing IndexedRows::best_sharing(const Machine& machine, double lookups_read) const {
  using Range = abi::IndexedRows::Range;
  const bool by_rows = slice_axis_ == isa::SliceAxis::rows;
  const bool dense = loops_.inner.table_step <= 1 && loops_.inner.list_step <= 1;
  const int64_t lane_bytes = dense ? element_size_ : machine.vector.bytes_per_issue;
  const auto shared_by = [&](Range range, int64_t workers) {
    auto own = extents();
    const int64_t share = own[range] = ceil_div(own[range], workers);
    const auto operation = static_cast<double>(
        vector_issues(machine, isa::VectorOp::imove, by_rows ? own[Range::slices] : loops_.outer.count,
                      by_rows ? loops_.inner.count : own[Range::slices], lane_bytes));
    const auto groups = static_cast<double>(own[Range::groups]);
    const auto lookups = static_cast<double>(own[Range::lookups]);
    const double hits = groups * lookups * static_cast<double>(own[Range::rows]) / static_cast<double>(table_rows_);
    const double for_indices = direction_ == Direction::gather
                                   ? groups * lookups * (lookup_issues + operation)
                                   : groups * row_index_issues * std::min(lookups, lookups_read) +
                                         std::max(hits, 1.0) * (row_hit_issues + operation);
    const double issues = row_start_issues + groups * row_group_issues + for_indices;
    return Sharing{range, share, ceil_div(extents()[range], share), static_cast<double>(machine.tile.workers) * issues};
  };
  // Updates of one row must be done in order, so the workers of a scatter cannot share out the lookups.
  const int64_t workers = machine.tile.workers;
  const Sharing shared =
      std::ranges::min({shared_by(Range::groups, 1), shared_by(Range::groups, workers),
                        shared_by(direction_ == Direction::gather ? Range::lookups : Range::rows, workers),
                        shared_by(Range::slices, workers)},
                       {}, &Sharing::cycles);
  const auto whole_row = static_cast<double>(
      vector_issues(machine, isa::VectorOp::imove, loops_.outer.count, loops_.inner.count, lane_bytes));
  const Sharing single{Range::groups, 1, 1, static_cast<double>(workers) * (single_row_issues + whole_row), true};
  return loops_.groups.count * loops_.lookups.count == 1 && single.cycles < shared.cycles ? single : shared;
}

void IndexedRows::append_to(std::vector<Vertex>& vertices, TileId tile, const Arguments& arguments) const {
  using enum abi::IndexedRows::Linking;
  if (finding_share_ > 0) {
    const Sharing finding{abi::IndexedRows::lookups, finding_share_, ceil_div(loops_.lookups.count, finding_share_),
                          finding_cycles_};
    vertices.push_back(vertex(tile, arguments, finding, find));
  }
  vertices.push_back(vertex(tile, arguments, sharing_, finding_share_ > 0 ? follow : none));
}

Vertex IndexedRows::vertex(TileId tile, const Arguments& arguments, const Sharing& sharing,
                           abi::IndexedRows::Linking linking) const {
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
  const auto [groups, lookups, rows, slices] = extents();

  Vertex vertex{
      tile,
      gathers ? (sharing.single ? "gather_row" : "gather_rows") : (sharing.single ? "indexed_row" : "indexed_rows"),
      word(sharing.workers)};
  vertex.append(abi::IndexedRows{.share = word(sharing.share),
                                 .shared = sharing.range,
                                 .extents = {word(groups), word(lookups), word(rows), word(slices)},
                                 .linking = linking,
                                 .table_rows = word(table_rows_),
                                 .wrap = arguments.wraps ? word(table_rows_) : 0,
                                 .label = arguments.label,
                                 .first_row = word(arguments.first_row),
                                 .to = operand(to),
                                 .from = operand(from)});
  vertex.refer(offsetof(abi::IndexedRows, indices), arguments.indices);
  if (linking != abi::IndexedRows::Linking::none)
    vertex.refer(offsetof(abi::IndexedRows, links), arguments.links.value());
  vertex.refer(offsetof(abi::IndexedRows, to), gathers ? arguments.list : arguments.table);
  vertex.refer(offsetof(abi::IndexedRows, from), gathers ? arguments.table : arguments.list);
  isa::VectorOperation operation{.op = arguments.op,
                                 .slice_axis = slice_axis_,
                                 .rows = word(loops_.outer.count),
                                 .columns = word(loops_.inner.count),
                                 .result = matrix(to),
                                 .sources = {matrix(from), matrix(to)}};
  arguments.checks.apply_to(operation);
  if (gathers) operation.sources[1] = {.immediate = 1};
  const size_t position = vertex.append(operation);
  if (gathers && sharing.single) vertex.refer(position + offsetof(isa::VectorOperation, result), arguments.list);
  return vertex;
}

}  // namespace ipusim::compiler
