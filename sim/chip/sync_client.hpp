#pragma once

#include <tlm_utils/simple_initiator_socket.h>

#include <span>
#include <vector>

#include "sim/blocks/sync.hpp"
#include "spec/sync_port.hpp"

namespace ipusim::sim {

/// The tiles' end of the socket to the sync controller. A user's module may be at the other end, so its calls throw
/// UnrecoverableError if a transaction fails or the answer is one that no sync could give.
class SyncClient : public sc_core::sc_module {
 public:
  tlm_utils::simple_initiator_socket<SyncClient> socket{"socket"};

  struct Release {
    Cycles time;
    /// The sets of tiles that the sync waited for, as bits.
    uint64_t sets;
  };

  explicit SyncClient(const sc_core::sc_module_name& name) : sc_module(name) {}

  void start(uint32_t active_tiles);

  /// One sync is `begin_sync`, an `add` for each arrival in tile order, and `finish_sync`.
  void begin_sync() { arrivals_.clear(); }
  void add(const SyncArrival& arrival) {
    arrivals_.push_back({arrival.time.value, arrival.tile.value, arrival.syncs_to_skip, arrival.set});
  }
  Release finish_sync();
  /// The tiles that go on from the last sync, in ascending order.
  [[nodiscard]] std::span<const TileId> released() const { return released_; }

 private:
  void require(bool holds, std::string_view complaint) const;

  uint32_t active_tiles_ = 0;
  std::vector<sync_port::Arrival> arrivals_;
  std::vector<sync_port::Word> words_;
  std::vector<TileId> released_;
};

}  // namespace ipusim::sim
