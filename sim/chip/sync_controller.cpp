#include "sim/chip/sync_controller.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "sim/base/transaction.hpp"
#include "spec/sync_port.hpp"

namespace ipusim::sim {
namespace {

template <typename Record>
Record record_at(std::span<const std::byte> data, size_t index) {
  Record record;
  std::memcpy(&record, &data[index * sizeof(Record)], sizeof(Record));
  return record;
}

template <typename Record>
void put_record(std::span<std::byte> data, size_t index, const Record& record) {
  std::memcpy(&data[index * sizeof(Record)], &record, sizeof(Record));
}

}  // namespace

SyncController::SyncController(const sc_core::sc_module_name& name, const Machine& machine)
    : sc_module(name), machine_(machine) {
  socket.register_b_transport(this, &SyncController::transport);
}

void SyncController::transport(tlm::tlm_generic_payload& payload, sc_core::sc_time& /*delay*/) {
  respond(payload, [&](uint64_t address, std::span<std::byte> data, bool write) {
    switch (address) {
      case sync_port::active_tiles: return write && write_active_tiles(data);
      case sync_port::arrivals: return write && write_arrivals(data);
      case sync_port::release: return !write && read_release(data);
      case sync_port::released_tiles: return !write && read_released_tiles(data);
      default: return false;
    }
  });
}

bool SyncController::write_active_tiles(std::span<const std::byte> data) {
  if (data.size() != sizeof(sync_port::Word)) return false;
  const uint32_t tiles = record_at<sync_port::Word>(data, 0);
  if (tiles == 0 || tiles > machine_.chip.tiles) return false;
  barrier_ = Barrier(machine_, tiles);
  active_tiles_ = tiles;
  is_first_sync_ = true;
  release_ = {};
  return true;
}

bool SyncController::write_arrivals(std::span<const std::byte> data) {
  if (data.size() % sizeof(sync_port::Arrival) != 0) return false;
  arrivals_.clear();
  for (size_t index = 0; index < data.size() / sizeof(sync_port::Arrival); ++index) {
    const auto arrival = record_at<sync_port::Arrival>(data, index);
    if (arrival.tile == sync_port::no_tile) continue;
    if (arrival.tile >= active_tiles_ || arrival.set >= tile_sets) return false;
    arrivals_.push_back(
        {TileId{arrival.tile.value()}, arrival.syncs_to_skip, Cycles{arrival.cycle.value()}, arrival.set});
  }
  arrive();
  return true;
}

bool SyncController::read_release(std::span<std::byte> data) const {
  if (data.size() != sizeof(sync_port::Release)) return false;
  put_record(data, 0, sync_port::Release{release_.time.value, release_.sets, release_.tiles});
  return true;
}

bool SyncController::read_released_tiles(std::span<std::byte> data) const {
  if (data.size() != released_.size() * sizeof(sync_port::Word)) return false;
  for (size_t index = 0; index < released_.size(); ++index)
    put_record(data, index, sync_port::Word(released_[index].value));
  return true;
}

void SyncController::arrive() {
  if (block_ == nullptr) {
    release_ = barrier_.arrive(arrivals_, released_);
    return;
  }
  Cycles last = release_.time;
  for (const SyncArrival& arrival : arrivals_) last = std::max(last, arrival.time);
  const blocks::Response response =
      block_->transact({std::exchange(is_first_sync_, false) ? active_tiles_ : 0, arrivals_}, last);
  released_ = std::vector<TileId>(response.data.begin() + 1, response.data.end());
  release_ = {Cycles{response.time}, released_.size(), response.data[0]};
}

}  // namespace ipusim::sim
