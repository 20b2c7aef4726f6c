#pragma once

#include <array>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "sim/blocks/sync.hpp"
#include "spec/machine/machine.hpp"
#include "support/archive.hpp"

namespace ipusim::sim {

/// The rules of a chip's sync. It keeps track of the tiles that sit syncs out, so that they cost nothing meanwhile.
/// A sync waits for the sets that have a tile taking part in it, and not for the other.
class Barrier {
 public:
  struct Release {
    Cycles time;
    uint64_t tiles;
    /// The sets of tiles that the sync waited for, as bits.
    uint64_t sets;
  };

  Barrier() = default;
  Barrier(const Machine& machine, uint32_t active_tiles);

  /// `arrivals` are in tile order, and so will `released` be.
  Release arrive(std::span<const SyncArrival> arrivals, std::vector<TileId>& released);

  /// It has what changes from one sync to the next.
  void archive(Archive& archive) { archive(syncs_, latest_, sleepers_); }

 private:
  Cycles latency_;
  uint64_t syncs_ = 0;
  /// The latest arrival or release in each set.
  std::array<Cycles, tile_sets> latest_{};
  /// Sleeping tiles, by the number of the sync whose release wakes them.
  std::map<uint64_t, std::vector<TileId>> sleepers_;
};

/// A Barrier, as a transactor.
std::unique_ptr<blocks::Transactor<blocks::SyncRequest>> make_sync_model(const Machine& machine);

}  // namespace ipusim::sim
