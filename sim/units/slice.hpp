#pragma once

#include <algorithm>
#include <cstring>

#include "sim/base/extent.hpp"
#include "sim/blocks/tile_memory.hpp"
#include "spec/isa/vector.hpp"

namespace ipusim::sim {

/// The part of an operation that one instruction does. Whatever lies beyond the operation's extent is ignored.
struct Slice {
  uint32_t first;
  uint32_t count;
};

/// The rows and columns that a slice selects.
struct Window {
  int64_t first_row = 0;
  int64_t first_column = 0;
  int64_t rows;
  int64_t columns;

  Window(int64_t all_rows, int64_t all_columns, isa::SliceAxis axis, Slice slice)
      : rows(all_rows), columns(all_columns) {
    const bool by_rows = axis == isa::SliceAxis::rows;
    int64_t& extent = by_rows ? rows : columns;
    (by_rows ? first_row : first_column) = slice.first;
    extent = std::clamp<int64_t>(extent - slice.first, 0, slice.count);
  }

  [[nodiscard]] bool empty() const { return rows == 0 || columns == 0; }
};

/// One instruction of a unit, with the operation as it was read from memory and found to be well formed.
template <typename Operation>
struct UnitCall {
  Operation op;
  Slice slice;
  /// In a timing-only run, an unknown value may have chosen what it reads, so its result is unknown.
  bool is_misled = false;

  [[nodiscard]] Window window() const { return {op.rows, op.columns, op.slice_axis, slice}; }
};

/// Throws Trap unless the bytes exist and are known.
template <typename Operation>
Operation fetch_operation(const TileMemory& memory, TileAddress address) {
  const AddressRange range = memory.check({address.value, address.value + int64_t{sizeof(Operation)}}, false);
  if (!memory.knows(range)) throw Trap(FaultCause::unknown_value, address.value);
  Operation operation;
  std::memcpy(&operation, memory.readable(range), sizeof(Operation));
  return operation;
}

}  // namespace ipusim::sim
