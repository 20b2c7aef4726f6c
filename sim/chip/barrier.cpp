#include "sim/chip/barrier.hpp"

#include <algorithm>
#include <bit>

#include "spec/machine/timing.hpp"

namespace ipusim::sim {
namespace {

class SyncModel : public blocks::Transactor<blocks::SyncRequest> {
 public:
  explicit SyncModel(const Machine& machine) : machine_(machine) {}

  blocks::Response transact(const blocks::SyncRequest& request) override {
    if (request.starts_tiles != 0) barrier_ = Barrier(machine_, request.starts_tiles);
    std::vector<TileId> released;
    const Barrier::Release release = barrier_.arrive(request.arrivals, released);
    blocks::Response response{release.time.value, {static_cast<uint32_t>(release.sets)}};
    for (const TileId tile : released) response.data.push_back(tile.value);
    return response;
  }

 private:
  const Machine& machine_;
  Barrier barrier_;
};

}  // namespace

std::unique_ptr<blocks::Transactor<blocks::SyncRequest>> make_sync_model(const Machine& machine) {
  return std::make_unique<SyncModel>(machine);
}

Barrier::Barrier(const Machine& machine, uint32_t active_tiles)
    : latency_(sync_release_latency(machine, active_tiles)) {}

Barrier::Release Barrier::arrive(std::span<const SyncArrival> arrivals, std::vector<TileId>& released) {
  ++syncs_;
  released.clear();
  uint64_t sets = 0;
  for (const SyncArrival& arrival : arrivals) {
    const uint64_t set = arrival.set % tile_sets;
    latest_[set] = std::max(latest_[set], arrival.time);
    if (arrival.syncs_to_skip == 0) sets |= 1U << set;
    (arrival.syncs_to_skip <= 1 ? released : sleepers_[syncs_ + arrival.syncs_to_skip - 1]).push_back(arrival.tile);
  }
  if (auto waking = sleepers_.extract(syncs_)) {
    std::vector<TileId>& tiles = waking.mapped();
    if (!std::ranges::is_sorted(tiles)) std::ranges::sort(tiles);
    const auto first = released.insert(released.end(), tiles.begin(), tiles.end());
    std::inplace_merge(released.begin(), first, released.end());
  }
  if (sets == 0) sets = all_tile_sets;
  const Cycles last = sets == all_tile_sets ? std::ranges::max(latest_) : latest_[std::countr_zero(sets)];
  const Release release = {last + latency_, released.size(), sets};
  for (uint32_t set = 0; set < tile_sets; ++set) {
    if ((sets >> set & 1) != 0) latest_[set] = release.time;
  }
  return release;
}

}  // namespace ipusim::sim
