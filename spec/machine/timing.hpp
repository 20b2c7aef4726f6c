#pragma once

/// @file
/// The cost in cycles of one instruction or message. The simulator charges these costs as it executes, and the compiler
/// plans with them.

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "spec/isa/exchange.hpp"
#include "spec/isa/matrix.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim {

/// Returns `ceil_div(amount, step)`, without a division when the step is a power of two. It nearly always is, and the
/// simulator calls this for every vector and matrix instruction.
inline int64_t steps_for(int64_t amount, int64_t step) {
  if ((step & (step - 1)) != 0) return ceil_div(amount, step);
  return (amount + step - 1) >> std::countr_zero(static_cast<uint64_t>(step));
}
/// Rounds `amount` up to a multiple of `step`, as quickly as `steps_for` divides.
inline int64_t padded(int64_t amount, int64_t step) { return steps_for(amount, step) * step; }

/// Issue slots for `rows` x `columns` elements of a vector operation. `lane_bytes` is the widest operand's
/// isa::lane_bytes_of, or all of `vector.bytes_per_issue` if an operand is strided, since each load then brings one
/// element. `halves` says that the operands are all float16, and that the operation has the flag `half_function`.
inline int64_t vector_issues(const Machine& machine, isa::VectorOp op, int64_t rows, int64_t columns,
                             int64_t lane_bytes, bool halves = false) {
  const int64_t groups = rows * steps_for(columns * lane_bytes, machine.vector.bytes_per_issue);
  const isa::VectorOpTraits& traits = isa::traits_of(op);
  if (halves && traits.has_half_form) return machine.vector.start_issues + groups * machine.vector.half_function_issues;
  return machine.vector.start_issues + groups * (traits.slow ? machine.vector.function_issues : 1);
}

/// The form and the extents of one slice of a matrix operation whose method is `whole`.
struct MatrixBlock {
  isa::MatrixPrecision precision;
  int64_t rows, columns, depth;
  /// The columns of the whole operation, not of the slice. The tile loads all the weights once, and every slice waits
  /// for that.
  int64_t weight_columns;
};

/// Returns the issue slots that a MatrixBlock takes. Depth and columns are padded to the unit's size. matrix_blocks.hpp
/// has the costs of the other methods.
inline int64_t matrix_issues(const Machine& machine, const MatrixBlock& block) {
  const Machine::Matrix& unit = machine.matrix;
  const int64_t size = isa::operand_size(block.precision);
  const int64_t rate = isa::form_of(block.precision).rate(unit);
  const int64_t depth = padded(block.depth, unit.depth_bytes >> std::countr_zero(static_cast<uint64_t>(size)));
  const int64_t weight_bytes = isa::weight_bytes(block.precision, depth * padded(block.weight_columns, unit.columns));
  return unit.start_issues + ceil_div(weight_bytes, unit.weight_bytes_per_cycle * machine.tile.workers) +
         steps_for(block.rows * depth * padded(block.columns, unit.columns), rate);
}

/// Returns whether a message with this many receivers on one chip can be a broadcast, which moves faster.
inline bool is_broadcast(const Machine& machine, int64_t receivers) {
  return receivers >= machine.exchange.broadcast_tiles;
}

/// A broadcast enters a tile by the paths of a whole group of `broadcast_factor` neighbours. This says whether
/// `lends(neighbour)` holds for each tile of the group, which it should if that tile takes the same message or receives
/// nothing in the exchange.
template <typename Lends>
bool has_broadcast_path(const Machine& machine, TileId tile, const Lends& lends) {
  const int64_t first = tile.value - tile.value % machine.exchange.broadcast_factor;
  const int64_t end = std::min(first + machine.exchange.broadcast_factor, machine.chip.tiles);
  for (int64_t neighbour = first; neighbour < end; ++neighbour) {
    if (!lends(TileId{neighbour})) return false;
  }
  return true;
}

/// Returns the rate at which a message leaves its sender, and enters each of its `receivers` neighbouring tiles on the
/// same chip.
inline int64_t message_bytes_per_cycle(const Machine& machine, int64_t receivers) {
  return machine.exchange.bytes_per_cycle * (is_broadcast(machine, receivers) ? machine.exchange.broadcast_factor : 1);
}

/// Returns how long the sender or a receiver of a message holds its exchange port. Two runs of the pattern never share
/// a cycle, and the next descriptor is read meanwhile.
inline Cycles port_cycles(const Machine& machine, const isa::Pattern& pattern, int64_t receivers = 1) {
  return Cycles{std::max(machine.exchange.descriptor_cycles,
                         pattern.runs() * steps_for(pattern.run, message_bytes_per_cycle(machine, receivers)))};
}

/// How long a port takes over a descriptor, at the rate that the descriptor asks for.
inline Cycles descriptor_cycles(const Machine& machine, const isa::Descriptor& descriptor) {
  return port_cycles(machine, descriptor.pattern, descriptor.broadcast ? machine.exchange.broadcast_tiles : 1);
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

/// The time that a tile's arrival at a sync takes to travel up its column to the spine, where the sync controller is.
inline Cycles sync_arrival_latency(const Machine& machine, TilePosition tile) {
  return Cycles{machine.sync.island_cycles * tile.island};
}

/// The time from the last arrival reaching the sync controller to the release of a chip's first `tiles` tiles.
inline Cycles sync_release_latency(const Machine& machine, int64_t tiles) {
  return Cycles{machine.sync.base_cycles + machine.sync.column_cycles * ((tiles - 1) / machine.chip.tiles_per_column)};
}

/// The time that a sync of a chip's first `tiles` tiles takes if they all arrive at once.
inline Cycles sync_latency(const Machine& machine, int64_t tiles) {
  const TilePosition farthest(machine, TileId{std::min(tiles, machine.chip.tiles_per_column) - 1});
  return sync_arrival_latency(machine, farthest) + sync_release_latency(machine, tiles);
}

}  // namespace ipusim
