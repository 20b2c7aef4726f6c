#pragma once

#include <tlm_utils/simple_target_socket.h>

#include <array>
#include <map>
#include <span>
#include <vector>

#include "spec/machine/machine.hpp"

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

/// A chip's barrier. It keeps track of the tiles that sit syncs out, so that they cost nothing meanwhile.
/// A sync waits for the sets that have a tile taking part in it, and not for the other.
class SyncController : public sc_core::sc_module {
 public:
  /// One sync is a write of all its SyncArrivals, in tile order, and then the reads.
  tlm_utils::simple_target_socket<SyncController> socket{"socket"};
  enum Port : uint64_t {
    configure_port,  ///< Write a uint32_t: how many tiles are active. Forgets all else.
    arrival_port,    ///< Write SyncArrivals.
    release_port,    ///< Read a SyncRelease.
    released_port,   ///< Read the released TileIds, ascending.
  };
  struct SyncRelease {
    Cycles time;
    uint64_t tiles;
    /// Those that it waited for, as bits.
    uint64_t sets;
  };

  SyncController(const sc_core::sc_module_name& name, const Machine& machine);

 private:
  void transport(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay);
  void arrive(std::span<const SyncArrival> arrivals);

  const Machine& machine_;
  Cycles latency_;
  uint64_t syncs_ = 0;
  /// The latest arrival or release in each set.
  std::array<Cycles, tile_sets> latest_{};
  /// Sleeping tiles, by the number of the sync whose release wakes them.
  std::map<uint64_t, std::vector<TileId>> sleepers_;
  SyncRelease release_{};
  std::vector<TileId> released_;
};

}  // namespace ipusim::sim
