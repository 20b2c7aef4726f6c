#pragma once

#include "spec/units.hpp"

namespace ipusim::sim {

/// A chip's tiles are in two sets: 0, the compute tiles, and 1, the I/O tiles.
constexpr uint32_t tile_sets = 2;
constexpr uint32_t all_tile_sets = (1U << tile_sets) - 1;

/// A tile reaching a sync.
struct SyncArrival {
  TileId tile;
  /// 0 to take part in this sync, or n to sit out this one and the next n - 1.
  uint32_t syncs_to_skip;
  Cycles time;
  uint64_t set = 0;
};

}  // namespace ipusim::sim
