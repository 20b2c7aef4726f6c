#pragma once

#include <cstddef>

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
  };

  Cycles begin;
  Cycles end;
  TileAddress address;
  uint16_t tile;
  Kind kind;
};
static_assert(sizeof(TraceRecord) == 24);

/// A chip whose trace holds so many records waits for the host.
constexpr size_t trace_capacity = 1 << 17;

}  // namespace ipusim
