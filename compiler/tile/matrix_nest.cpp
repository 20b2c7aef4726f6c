#include "compiler/tile/matrix_nest.hpp"

#include "compiler/graph/strides.hpp"
#include "spec/machine/timing.hpp"

namespace ipusim::compiler {
namespace {

/// Axes with their strides in the input, from which the instruction takes what it can.
struct Axes {
  Shape counts;
  Shape strides;

  /// Removes the innermost axis, and returns its count and stride. With none left, that is a count of 1.
  std::pair<uint32_t, uint32_t> take() {
    if (counts.empty()) return {1, 0};
    const std::pair<uint32_t, uint32_t> innermost(counts.back(), strides.back());
    counts.pop_back();
    strides.pop_back();
    return innermost;
  }
};

}  // namespace

Shape ContractionShape::input_box(const Shape& work) const {
  Shape box = {work[group_axis], work[batch_axis]};
  for (size_t i = 0; i < kernel.size(); ++i) box.push_back(reach(i, work[first_position_axis + i]));
  box.push_back(work[channel_axis]);
  return box;
}

MatrixNest::MatrixNest(const Machine& machine, const ContractionShape& shape, const Shape& work) {
  const Shape input = row_major_strides(shape.input_box(work));
  Axes rows{{work[ContractionShape::batch_axis]}, {input[1]}};
  Axes depth;
  for (size_t i = 0; i < shape.kernel.size(); ++i) {
    rows.counts.push_back(work[ContractionShape::first_position_axis + i]);
    rows.strides.push_back(input[2 + i] * shape.strides[i]);
    depth.counts.push_back(shape.kernel[i]);
    depth.strides.push_back(input[2 + i] * shape.dilations[i]);
  }
  depth.counts.push_back(work[ContractionShape::channel_axis]);
  depth.strides.push_back(1);
  coalesce(rows.counts, rows.strides);
  coalesce(depth.counts, depth.strides);

  isa::MatrixOperation& op = operation_;
  op.precision = shape.form.code;
  op.columns = static_cast<uint32_t>(work.back());
  std::tie(op.line_rows, op.row_stride) = rows.take();
  std::tie(op.rows, op.line_stride) = rows.take();
  op.rows *= op.line_rows;
  op.segment_depth = !depth.strides.empty() && depth.strides.back() == 1 ? depth.take().first : 1;
  std::tie(op.segments, op.segment_stride) = depth.take();

  const auto size = static_cast<uint32_t>(size_of(shape.form.operands));
  uint32_t b_step = op.segments * op.segment_depth * op.columns * size;
  uint32_t c_step = op.rows * op.columns * static_cast<uint32_t>(size_of(shape.form.sums));
  while (!depth.counts.empty()) {
    const auto [count, stride] = depth.take();
    loops_.insert(loops_.begin(), {count, stride * size, b_step, 0});
    b_step *= count;
  }
  while (!rows.counts.empty()) {
    const auto [count, stride] = rows.take();
    loops_.insert(loops_.begin(), {count, stride * size, 0, c_step});
    c_step *= count;
  }
  if (const auto groups = static_cast<uint32_t>(work[ContractionShape::group_axis]); groups > 1) {
    loops_.insert(loops_.begin(), {groups, static_cast<uint32_t>(input[0]) * size, b_step, c_step});
  }
  split_between_workers(machine);
}

void MatrixNest::split_between_workers(const Machine& machine) {
  // The scalar instructions that the vertex spends on starting, on setting up its loops, and on each iteration.
  constexpr int64_t vertex_issues = 8;
  constexpr int64_t nest_issues = 60;
  constexpr int64_t iteration_issues = 20;
  isa::MatrixOperation& op = operation_;
  const int64_t depth = int64_t{op.segments} * op.segment_depth;
  const auto by_rows = WorkerSplit::along(machine, isa::SliceAxis::rows, op.rows, 1, 1);
  const auto by_columns = WorkerSplit::along(machine, isa::SliceAxis::columns, op.columns, 1, machine.matrix.columns);
  const int64_t row_issues = matrix_issues(machine, {op.precision, by_rows.share, op.columns, depth, op.columns});
  const int64_t column_issues = matrix_issues(machine, {op.precision, op.rows, by_columns.share, depth, op.columns});
  split_ = row_issues <= column_issues ? by_rows : by_columns;
  op.slice_axis = split_.axis;

  int64_t iterations = 1;
  for (const abi::MatrixLoop& loop : loops_) iterations *= loop.count;
  const int64_t overhead = vertex_issues + (loops_.empty() ? 0 : nest_issues + iterations * iteration_issues);
  cycles_ = (iterations * std::min(row_issues, column_issues) + overhead) * machine.tile.workers;
}

Vertex MatrixNest::vertex(TileId tile, Place input, Place weights, Place result) const {
  Vertex vertex{tile, "matrix_nest", static_cast<uint32_t>(split_.workers)};
  vertex.append(abi::MatrixNest{static_cast<uint32_t>(split_.share), static_cast<uint32_t>(loops_.size()), operation_});
  for (const abi::MatrixLoop& loop : loops_) vertex.append(loop);
  vertex.refer(offsetof(abi::MatrixNest, operation.a), input);
  vertex.refer(offsetof(abi::MatrixNest, operation.b), weights);
  vertex.refer(offsetof(abi::MatrixNest, operation.c), result);
  return vertex;
}

}  // namespace ipusim::compiler
