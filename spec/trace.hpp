#pragma once

/// @file
/// The records of the execution trace that a chip can write, from which profiles are made.

#include <cstddef>

#include "spec/activity.hpp"
#include "spec/units.hpp"

namespace ipusim {

/// One entry of a chip's trace. Recording costs no cycles.
struct TraceRecord {
  enum class Kind : uint16_t {
    vertex,    ///< From a tile's start instruction to the end of its last worker. `address` is their argument.
    exchange,  ///< From the release to the end of the tile's part. `address` is that of its list.
    arrival,   ///< Of the last compute tile to reach a sync: from the end of its exchange, to its arrival.
    sync,      ///< The chip's own sync of its compute tiles, which ends at `end` unless others hold it up.
    release,   ///< The compute tiles go on at `end`. `address` is 1 if their exchange reaches the host or its memory.

    // These two come only with TRACE_ACTIVITY. `begin` and `end` are no times, but amounts of the two Counts that are
    // in the low bytes of `address`. The second is 0 if it is unused.
    vertex_activity,  ///< What the tile did from its last vertex or sync to the end of the vertex just recorded.
    chip_activity,    ///< All that the chip did from its last release until its tiles had all stopped again.
  };

  Cycles begin;
  Cycles end;
  TileAddress address;
  uint16_t tile;
  Kind kind;

  /// For a record of activity, calls `visit(count, amount)` for each of its amounts. It leaves out an unknown Count.
  template <typename Visit>
  void for_each_amount(Visit visit) const {
    const uint32_t first = address.value & 0xff, second = address.value >> 8;
    if (first < count_names.size()) visit(static_cast<Count>(first), begin.value);
    if (second < count_names.size() && end.value != 0) visit(static_cast<Count>(second), end.value);
  }
};
static_assert(sizeof(TraceRecord) == 24);

/// What each chip records.
enum class Tracing : uint8_t { off, times, activity };

/// The number of records at which a chip's trace is full, and the chip waits for the host to read it.
constexpr size_t trace_capacity = 1 << 17;

}  // namespace ipusim
