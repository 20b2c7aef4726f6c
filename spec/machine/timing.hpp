#pragma once

// What one instruction or message costs. The model charges these as it executes, and the compiler plans with them.

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "spec/isa/exchange.hpp"
#include "spec/isa/matrix.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim {

/// These give the results of ceil_div and round_up, but avoid the division when the step is a power of two. It nearly
/// always is, and the model calls them for every vector and matrix instruction.
inline int64_t steps_for(int64_t amount, int64_t step) {
  if ((step & (step - 1)) != 0) return ceil_div(amount, step);
  return (amount + step - 1) >> std::countr_zero(static_cast<uint64_t>(step));
}
inline int64_t padded(int64_t amount, int64_t step) { return steps_for(amount, step) * step; }

/// Issue slots for `rows` x `columns` elements of a vector operation. `lane_bytes` is the widest operand's element
/// size, or all of `vector.bytes_per_issue` if an operand is strided, since each load then brings one element.
inline int64_t vector_issues(const Machine& machine, isa::VectorOp op, int64_t rows, int64_t columns,
                             int64_t lane_bytes) {
  const int64_t groups = rows * steps_for(columns * lane_bytes, machine.vector.bytes_per_issue);
  return machine.vector.start_issues + groups * (isa::traits_of(op).slow ? machine.vector.function_issues : 1);
}

/// The form and the extents of one slice of a matrix operation.
struct MatrixBlock {
  isa::MatrixPrecision precision;
  int64_t rows, columns, depth;
  /// The columns of the whole operation, not of the slice. The tile loads all the weights once, and every slice waits
  /// for that.
  int64_t weight_columns;
};

/// Issue slots for one slice of a matrix operation. Depth and columns are padded to the unit's size.
inline int64_t matrix_issues(const Machine& machine, const MatrixBlock& block) {
  const Machine::Matrix& unit = machine.matrix;
  const int64_t size = isa::operand_size(block.precision);
  const int64_t rate = unit.*isa::form_of(block.precision).rate;
  const int64_t depth = padded(block.depth, unit.depth_bytes >> std::countr_zero(static_cast<uint64_t>(size)));
  const int64_t weight_bytes = depth * padded(block.weight_columns, unit.columns) * size;
  return unit.start_issues + ceil_div(weight_bytes, unit.weight_bytes_per_cycle * machine.tile.workers) +
         steps_for(block.rows * depth * padded(block.columns, unit.columns), rate);
}

/// How long a descriptor holds its port. Runs do not share a cycle, and the next descriptor is read meanwhile.
inline Cycles port_cycles(const Machine& machine, const isa::Pattern& pattern) {
  return Cycles{std::max(machine.exchange.descriptor_cycles,
                         pattern.runs() * ceil_div(pattern.run, machine.exchange.bytes_per_cycle))};
}

/// Where a tile sits: data crosses columns along the chip's spine, then runs down the receiver's column.
struct TilePosition {
  int32_t column, island;

  TilePosition(const Machine& machine, TileId tile)
      : column(static_cast<int32_t>(tile.value / machine.chip.tiles_per_column)),
        island(static_cast<int32_t>(tile.value % machine.chip.tiles_per_column / machine.chip.tiles_per_island)) {}
};

/// The time from a word leaving one tile to its reaching another.
inline Cycles exchange_latency(const Machine& machine, TilePosition from, TilePosition to) {
  return Cycles{machine.exchange.base_cycles + machine.exchange.island_cycles * to.island +
                machine.exchange.column_cycles * std::abs(to.column - from.column)};
}

/// The time from the last of a chip's first `tiles` tiles arriving at a sync to their release.
inline Cycles sync_latency(const Machine& machine, int64_t tiles) {
  return Cycles{machine.sync.base_cycles + machine.sync.column_cycles * ((tiles - 1) / machine.chip.tiles_per_column)};
}

}  // namespace ipusim
