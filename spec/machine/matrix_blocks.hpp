#pragma once

// How the matrix unit cuts a product into blocks of weights, and what that costs. The model charges it, and the
// compiler plans with it. It covers every isa::MatrixMethod but `whole`.

#include "spec/machine/timing.hpp"

namespace ipusim {

/// The weights that the unit holds at one time: `taps` x `channels` steps of depth, for each of `columns`.
struct WeightBlock {
  int64_t taps, channels, columns;

  WeightBlock(const Machine& machine, isa::MatrixPrecision precision, isa::MatrixMethod method) {
    const Machine::Matrix& unit = machine.matrix;
    const bool few = method == isa::MatrixMethod::few_channels;
    taps = few ? unit.few_taps : 1;
    const int64_t size = isa::operand_size(precision);
    // The load that brings a position's few channels brings twice as many of fp8.
    channels = few ? unit.few_channels * (size == 1 ? 2 : 1) : steps_for(unit.depth_bytes, size);
    columns = steps_for(few ? unit.few_sum_bytes : unit.sum_bytes, isa::sum_size(precision));
  }
};

/// One slice of a matrix operation. Its depth is `segments` x `taps` x `channels`.
struct BlockedProduct {
  isa::MatrixPrecision precision;
  isa::MatrixMethod method;
  int64_t groups, rows, columns, segments, taps, channels;
  int64_t line_rows;
  /// How many taps the filter moves from one row of a line to the next; see `taps_moved`.
  int64_t row_taps;
  /// If the operation has isa::WeightScales, these are the size of one scale and the channels that share it.
  int64_t scale_bytes = 0, scale_channels = 1;
};

/// Returns 0 if a row does not start on a later tap of the row before, so that the two share no input.
inline int64_t taps_moved(int64_t row_stride, int64_t tap_stride) {
  return tap_stride > 0 && row_stride % tap_stride == 0 ? row_stride / tap_stride : 0;
}

/// With `few_channels`, narrow groups lie along the diagonal of one block, and are streamed together.
inline int64_t groups_in_block(const WeightBlock& block, isa::MatrixMethod method, int64_t channels, int64_t columns) {
  if (method != isa::MatrixMethod::few_channels || channels > block.channels || columns > block.columns) return 1;
  return std::min(block.channels / channels, block.columns / columns);
}

inline int64_t lines_of(const BlockedProduct& product) {
  return product.rows <= product.line_rows ? 1 : ceil_div(product.rows, product.line_rows);
}

/// The input enters a block one position at a time. A line's first row needs a position for each tap of the block, and
/// a later row needs only those that the filter has moved onto.
inline int64_t streamed_positions(const WeightBlock& block, const BlockedProduct& product) {
  const int64_t moved = product.row_taps == 0 ? block.taps : std::min(product.row_taps, block.taps);
  return product.rows * moved + lines_of(product) * (block.taps - moved);
}

/// Issue slots for the slice. A block takes as long when it is partly empty as when it is full. The machine must
/// have the form.
inline int64_t blocked_issues(const Machine& machine, const BlockedProduct& product) {
  const Machine::Matrix& unit = machine.matrix;
  const WeightBlock block(machine, product.precision, product.method);
  const int64_t blocks =
      steps_for(product.groups, groups_in_block(block, product.method, product.channels, product.columns)) *
      product.segments * steps_for(product.taps, block.taps) * steps_for(product.channels, block.channels) *
      steps_for(product.columns, block.columns);

  const int64_t weights = block.taps * block.channels * block.columns;
  const int64_t scale_bytes =
      product.scale_bytes == 0
          ? 0
          : product.scale_bytes * block.taps * steps_for(block.channels, product.scale_channels) * block.columns;
  const int64_t load = ceil_div(isa::weight_bytes(product.precision, weights) + scale_bytes,
                                unit.weight_bytes_per_cycle * machine.tile.workers);
  const int64_t stream =
      steps_for(streamed_positions(block, product) * weights, isa::form_of(product.precision).rate(unit));
  // Rows stream at one stride, so the stream stops and starts again at the end of each line.
  return unit.launch_issues + blocks * (unit.block_issues + load + stream + (lines_of(product) - 1) * unit.line_issues);
}

}  // namespace ipusim
