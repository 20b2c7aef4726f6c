#include "sim/chip/sync_controller.hpp"

#include <algorithm>
#include <utility>

#include "sim/base/transaction.hpp"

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
    barrier_ = Barrier(machine_, tiles);
    starting_tiles_ = tiles;
    release_ = {};
    return true;
  });
}

void SyncController::arrive(std::span<const SyncArrival> arrivals) {
  if (block_ == nullptr) {
    release_ = barrier_.arrive(arrivals, released_);
    return;
  }
  Cycles last = release_.time;
  for (const SyncArrival& arrival : arrivals) last = std::max(last, arrival.time);
  const rtl::Response response =
      block_->transact({std::exchange(starting_tiles_, 0), {arrivals.begin(), arrivals.end()}}, last);
  released_ = std::vector<TileId>(response.data.begin() + 1, response.data.end());
  release_ = {Cycles{response.time}, released_.size(), response.data[0]};
}

}  // namespace ipusim::sim
