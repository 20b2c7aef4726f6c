#pragma once

#include "sim/blocks/block.hpp"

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

namespace ipusim::blocks {

/// One sync of a chip. The time is the release's cycle. The data is the sets that the sync waited for, as bits, and
/// then the tiles that go on, ascending.
struct SyncRequest {
  static constexpr const char* block = "sync";

  /// Nonzero at a program's first sync: so many tiles are active, and all earlier syncs are forgotten.
  uint32_t starts_tiles = 0;
  /// In tile order: all the tiles that the last sync let go.
  std::vector<sim::SyncArrival> arrivals;
};

}  // namespace ipusim::blocks
