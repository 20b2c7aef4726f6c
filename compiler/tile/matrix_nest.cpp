#include "compiler/tile/matrix_nest.hpp"

#include <algorithm>

#include "spec/machine/matrix_blocks.hpp"

namespace ipusim::compiler {
namespace {

/// An axis of the rows or of the depth, with its stride in the input.
struct InputAxis {
  int64_t count = 1;
  int64_t stride = 0;
};

/// Axes from the innermost out, which count as one wherever the input allows.
class InputAxes {
 public:
  void add_outer(int64_t count, int64_t stride) {
    if (count == 1) return;
    if (!axes_.empty() && axes_.back().count * axes_.back().stride == stride) {
      axes_.back().count *= count;
    } else {
      axes_.push_back({count, stride});
    }
  }

  [[nodiscard]] size_t size() const { return axes_.size(); }
  /// Beyond the outermost axis, each has a count of 1.
  InputAxis operator[](size_t i) const { return i < axes_.size() ? axes_[i] : InputAxis(); }

 private:
  boost::container::small_vector<InputAxis, 4> axes_;
};

/// How a box of work walks through its dense input.
struct InputWalk {
  /// The instruction has this many axes of rows: a line's rows, a plane's lines, and the planes.
  static constexpr size_t row_axes = 3;

  InputAxes rows, window;
  InputAxis groups;
  int64_t channels, columns;

  InputWalk(const ContractionShape& shape, const Shape& work)
      : channels(work[ContractionShape::channel_axis]), columns(work.back()) {
    int64_t stride = channels;
    for (size_t i = shape.kernel.size(); i-- > 0;) {
      const int64_t positions = work[ContractionShape::first_position_axis + i];
      rows.add_outer(positions, stride * shape.strides[i]);
      window.add_outer(shape.kernel[i], stride * shape.dilations[i]);
      stride *= shape.reach(i, positions);
    }
    rows.add_outer(work[ContractionShape::batch_axis], stride);
    groups = {work[ContractionShape::group_axis], stride * work[ContractionShape::batch_axis]};
  }

  [[nodiscard]] int64_t instruction_rows() const { return rows[0].count * rows[1].count * rows[2].count; }
};

/// What one instruction of a method takes from a walk. Loops do the rest.
struct MethodChoice {
  /// A worker's slice.
  BlockedProduct product;
  /// The axis of the window that gives the taps. The next gives the segments, and any further ones are loops.
  size_t tap_axis;
  /// The issue slots of a worker, for the whole vertex.
  int64_t issues;
};

MethodChoice choice_of(const Machine& machine, const ContractionShape& shape, isa::MatrixMethod method,
                       const InputWalk& walk, int64_t share) {
  // The scalar instructions that the vertex spends on starting, on setting up its loops, and on each iteration of the
  // innermost loop and of an outer one.
  constexpr int64_t vertex_issues = 9;
  constexpr int64_t nest_issues = 91;
  constexpr int64_t iteration_issues = 21;
  constexpr int64_t outer_iteration_issues = 51;

  // Taps that lie end to end in the input can fill a block as channels do.
  const bool joins_taps = method == isa::MatrixMethod::blocked && walk.window[0].stride == walk.channels;
  const size_t tap_axis = joins_taps ? 1 : 0;
  int64_t iterations = 1;
  int64_t outer_iterations = 0;
  const auto add_loop = [&](const InputAxis& axis) {
    if (iterations > 1) outer_iterations = (outer_iterations + 1) * axis.count;
    iterations *= axis.count;
  };
  for (size_t i = tap_axis + 2; i < walk.window.size(); ++i) add_loop(walk.window[i]);
  for (size_t i = InputWalk::row_axes; i < walk.rows.size(); ++i) add_loop(walk.rows[i]);
  // Under loops, one group's weights or sums do not follow another's, so the groups need a loop too.
  const bool loops = iterations > 1;
  if (loops && walk.groups.count > 1) add_loop(walk.groups);

  const MatrixScaling& scaling = shape.scaling;
  const BlockedProduct product{.precision = shape.form.code,
                               .method = method,
                               .groups = loops ? 1 : walk.groups.count,
                               .rows = share,
                               .columns = walk.columns,
                               .segments = walk.window[tap_axis + 1].count,
                               .taps = walk.window[tap_axis].count,
                               .channels = walk.channels * (joins_taps ? walk.window[0].count : 1),
                               .line_rows = walk.rows[0].count,
                               .row_taps = taps_moved(walk.rows[0].stride, walk.window[tap_axis].stride),
                               .scale_bytes = scaling.scale_type ? isa::size_of(*scaling.scale_type) : 0,
                               .scale_channels = scaling.scale_channels > 0 ? scaling.scale_channels : walk.channels};
  const int64_t looping = nest_issues + iterations * iteration_issues + outer_iterations * outer_iteration_issues;
  return {product, tap_axis, vertex_issues + (loops ? looping : 0) + iterations * blocked_issues(machine, product)};
}

uint32_t field(int64_t value) { return static_cast<uint32_t>(value); }

}  // namespace

Shape ContractionShape::input_box(const Shape& work) const {
  Shape box = {work[group_axis], work[batch_axis]};
  for (size_t i = 0; i < kernel.size(); ++i) box.push_back(reach(i, work[first_position_axis + i]));
  box.push_back(work[channel_axis]);
  return box;
}

Shape ContractionShape::granules(const Machine& machine, const Shape& whole_work) const {
  const WeightBlock block(machine, form.code, isa::MatrixMethod::blocked);
  const WeightBlock few(machine, form.code, isa::MatrixMethod::few_channels);
  const int64_t channels = std::max<int64_t>(whole_work[channel_axis], 1);
  const int64_t columns = std::max<int64_t>(whole_work.back(), 1);
  Shape granules(whole_work.size(), 1);
  granules[channel_axis] = std::min(block.channels, channels);
  granules[group_axis] = std::clamp<int64_t>(whole_work[group_axis], 1,
                                             groups_in_block(few, isa::MatrixMethod::few_channels, channels, columns));
  granules.back() = std::min(block.columns, columns);
  return granules;
}

MatrixNest::MatrixNest(const Machine& machine, const ContractionShape& shape, const Shape& work) {
  const InputWalk walk(shape, work);
  const int64_t rows = walk.instruction_rows();
  const int64_t share = ceil_div(rows, machine.tile.workers);
  const MethodChoice by_blocks = choice_of(machine, shape, isa::MatrixMethod::blocked, walk, share);
  const MethodChoice by_taps = choice_of(machine, shape, isa::MatrixMethod::few_channels, walk, share);
  const auto& [product, tap_axis, issues] = by_taps.issues < by_blocks.issues ? by_taps : by_blocks;
  // The workers start a clock apart, so the last to end is the last that has a full share.
  cycles_ = issues * machine.tile.workers + rows / share - 1;

  const int64_t size = size_of(shape.form.operands);
  int64_t b_step =
      isa::weight_bytes(shape.form.code, product.segments * product.taps * product.channels * product.columns);
  int64_t c_step = rows * product.columns * size_of(shape.form.sums);
  for (size_t i = tap_axis + 2; i < walk.window.size(); b_step *= walk.window[i++].count)
    loops_.push_back({field(walk.window[i].count), field(walk.window[i].stride * size), field(b_step), 0});
  for (size_t i = InputWalk::row_axes; i < walk.rows.size(); c_step *= walk.rows[i++].count)
    loops_.push_back({field(walk.rows[i].count), field(walk.rows[i].stride * size), 0, field(c_step)});
  if (product.groups < walk.groups.count)
    loops_.push_back({field(walk.groups.count), field(walk.groups.stride * size), field(b_step), field(c_step)});

  state_ = {.share = field(share),
            .depth = static_cast<uint32_t>(loops_.size()),
            .operation = {.precision = product.precision,
                          .slice_axis = isa::SliceAxis::rows,
                          .method = product.method,
                          .rows = field(rows),
                          .columns = field(product.columns),
                          .line_rows = field(walk.rows[0].count),
                          .row_stride = field(walk.rows[0].stride),
                          .line_stride = field(walk.rows[1].stride),
                          .segments = field(product.segments),
                          .segment_depth = field(product.channels),
                          .segment_stride = field(walk.window[tap_axis + 1].stride)}};
  extension_ = {.plane_rows = field(walk.rows[0].count * walk.rows[1].count),
                .plane_stride = field(walk.rows[2].stride),
                .taps = field(product.taps),
                .has_weight_scales = shape.scaling.scale_type.has_value(),
                .exponent = shape.scaling.exponent,
                .tap_stride = field(walk.window[tap_axis].stride),
                .groups = field(product.groups),
                .group_stride = field(walk.groups.stride)};
  if (shape.scaling.scale_type)
    scales_ = {.channels = field(product.scale_channels), .type = *shape.scaling.scale_type};
}

Vertex MatrixNest::vertex(TileId tile, Place input, Place weights, Place result, bool accumulate, Place scales) const {
  abi::MatrixNest state = state_;
  state.operation.accumulate = accumulate ? 1 : 0;
  Vertex vertex{tile, "matrix_nest", field(ceil_div(state.operation.rows, state.share))};
  vertex.append(state);
  vertex.append(extension_);
  if (extension_.has_weight_scales != 0)
    vertex.refer(vertex.append(scales_) + offsetof(isa::WeightScales, address), scales);
  for (size_t i = loops_.size(); i-- > 0;) vertex.append(loops_[i]);
  vertex.refer(offsetof(abi::MatrixNest, operation.a), input);
  vertex.refer(offsetof(abi::MatrixNest, operation.b), weights);
  vertex.refer(offsetof(abi::MatrixNest, operation.c), result);
  return vertex;
}

}  // namespace ipusim::compiler
