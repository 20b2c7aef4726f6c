#include "sim/chip/sync_controller.hpp"

#include <algorithm>

#include "sim/transaction.hpp"
#include "spec/timing.hpp"

namespace ipusim::sim {

SyncController::SyncController(const sc_core::sc_module_name& name, const Machine& machine)
    : sc_module(name), machine_(machine) {
  socket.register_b_transport(this, &SyncController::transport);
}

void SyncController::transport(tlm::tlm_generic_payload& payload, sc_core::sc_time& /*delay*/) {
  respond(payload, [&](uint64_t port, std::span<std::byte> data, bool write) {
    if (!write) {
      const auto source = port == release_port ? storage_of(release_) : std::as_writable_bytes(std::span(released_));
      return (port == release_port || port == released_port) && access_storage(source, 0, data, false);
    }
    if (port == arrival_port) {
      arrive({reinterpret_cast<const SyncArrival*>(data.data()), data.size() / sizeof(SyncArrival)});
      return true;
    }
    uint32_t tiles = 0;
    if (port != configure_port || !access_storage(storage_of(tiles), 0, data, true)) return false;
    latency_ = sync_latency(machine_, tiles);
    sleepers_.clear();
    release_ = {};
    latest_ = {};
    return true;
  });
}

void SyncController::arrive(std::span<const SyncArrival> arrivals) {
  ++syncs_;
  released_.clear();
  uint64_t sets = 0;
  for (const SyncArrival& arrival : arrivals) {
    const uint64_t set = arrival.set % tile_sets;
    latest_[set] = std::max(latest_[set], arrival.time);
    if (arrival.syncs_to_skip == 0) sets |= 1U << set;
    (arrival.syncs_to_skip <= 1 ? released_ : sleepers_[syncs_ + arrival.syncs_to_skip - 1]).push_back(arrival.tile);
  }
  if (auto waking = sleepers_.extract(syncs_)) {
    std::vector<TileId>& tiles = waking.mapped();
    if (!std::ranges::is_sorted(tiles)) std::ranges::sort(tiles);
    const auto first = released_.insert(released_.end(), tiles.begin(), tiles.end());
    std::inplace_merge(released_.begin(), first, released_.end());
  }
  if (sets == 0) sets = all_tile_sets;
  const Cycles last = sets == all_tile_sets ? std::ranges::max(latest_) : latest_[sets >> 1];
  release_ = {last + latency_, released_.size(), sets};
  for (uint32_t set = 0; set < tile_sets; ++set) {
    if ((sets >> set & 1) != 0) latest_[set] = release_.time;
  }
}

}  // namespace ipusim::sim
