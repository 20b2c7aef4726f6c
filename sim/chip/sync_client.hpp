#pragma once

#include <tlm_utils/simple_initiator_socket.h>

#include <span>
#include <string>
#include <vector>

#include "sim/blocks/sync.hpp"
#include "spec/sync_port.hpp"
#include "support/archive.hpp"

namespace ipusim::sim {

/// The tiles' end of the socket to the sync controller. A user's module may be at the other end, so a sync throws
/// Trap if a transaction has failed, or if the answer is one that no sync could give.
class SyncClient : public sc_core::sc_module {
 public:
  tlm_utils::simple_initiator_socket<SyncClient> socket{"socket"};

  struct Release {
    Cycles time;
    /// The sets of tiles that the sync waited for, as bits.
    uint64_t sets;
  };

  /// That fault has the cause `rtl_error` and this value, and `complaint` says what was wrong.
  static constexpr uint64_t fault_value = ~uint64_t{0};

  SyncClient(const sc_core::sc_module_name& name, ChipId chip) : sc_module(name), chip_(chip) {}

  void start(uint32_t active_tiles);

  /// One sync is `begin_sync`, an `add` for each arrival in tile order, and `finish_sync`.
  void begin_sync() { arrivals_.clear(); }
  void add(const SyncArrival& arrival) {
    arrivals_.push_back({arrival.time.value, arrival.tile.value, arrival.syncs_to_skip, arrival.set});
  }
  Release finish_sync();
  /// The tiles that go on from the last sync, in ascending order.
  [[nodiscard]] std::span<const TileId> released() const { return released_; }
  [[nodiscard]] const std::string& complaint() const { return complaint_; }

  /// Reading needs a `start` first.
  void archive(Archive& archive);

 private:
  void require(bool holds, std::string_view complaint);

  ChipId chip_;
  std::string complaint_;
  bool has_started_ = false;
  uint32_t active_tiles_ = 0;
  std::vector<sync_port::Arrival> arrivals_;
  std::vector<sync_port::Word> words_;
  std::vector<TileId> released_;
};

}  // namespace ipusim::sim
