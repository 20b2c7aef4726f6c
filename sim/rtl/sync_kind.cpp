#include <fmt/format.h>

#include <algorithm>

#include "sim/chip/barrier.hpp"
#include "sim/rtl/kinds.hpp"

namespace ipusim::rtl {
namespace {

class Model : public Transactor<SyncRequest> {
 public:
  explicit Model(const Machine& machine) : machine_(machine) {}

  Response transact(const SyncRequest& request) override {
    if (request.starts_tiles != 0) barrier_ = sim::Barrier(machine_, request.starts_tiles);
    std::vector<TileId> released;
    const sim::Barrier::Release release = barrier_.arrive(request.arrivals, released);
    Response response{release.time.value, {static_cast<uint32_t>(release.sets)}};
    for (const TileId tile : released) response.data.push_back(tile.value);
    return response;
  }

 private:
  const Machine& machine_;
  sim::Barrier barrier_;
};

}  // namespace

extern "C" const Plugin* ipusim_shipped_sync();

template <>
const RtlSetup::Block& Kind<SyncRequest>::setup(const RtlSetup& all) {
  return all.sync;
}

template <>
const Plugin& Kind<SyncRequest>::shipped() {
  return *ipusim_shipped_sync();
}

template <>
std::unique_ptr<Transactor<SyncRequest>> Kind<SyncRequest>::transactor(const Plugin& plugin, Bench& bench) {
  return plugin.transactors.sync != nullptr ? plugin.transactors.sync(bench) : make_sync_transactor(bench);
}

template <>
std::unique_ptr<Transactor<SyncRequest>> Kind<SyncRequest>::model(const Machine& machine) {
  return std::make_unique<Model>(machine);
}

template <>
std::string Kind<SyncRequest>::flaw(const SyncRequest& request, const Response& response, const Machine& /*machine*/) {
  if (response.data.empty() || response.data[0] == 0 || response.data[0] > sim::all_tile_sets)
    return "it waits for no set of tiles";
  const auto tiles = std::span(response.data).subspan(1);
  if (std::ranges::adjacent_find(tiles, std::greater_equal()) != tiles.end()) return "it wakes tiles out of order";
  for (const sim::SyncArrival& arrival : request.arrivals) {
    if (arrival.syncs_to_skip != 0) continue;
    if (!std::ranges::binary_search(tiles, arrival.tile.value))
      return fmt::format("it leaves tile {} waiting", arrival.tile.value);
    if (response.time < arrival.time.value)
      return fmt::format("it releases before tile {} has arrived", arrival.tile.value);
  }
  return "";
}

template <>
std::string Kind<SyncRequest>::describe(const SyncRequest& request) {
  return fmt::format("a sync of {} arrivals", request.arrivals.size());
}

template <>
std::string Kind<SyncRequest>::name_of_time() {
  return "the cycle of the release";
}

template <>
std::string Kind<SyncRequest>::name_of_word(const SyncRequest& /*request*/, size_t index) {
  return index == 0 ? "the mask of the sets" : fmt::format("woken tile {}", index - 1);
}

template <>
std::string Kind<SyncRequest>::show_word(const SyncRequest& /*request*/, size_t /*index*/, uint32_t word) {
  return std::to_string(word);
}

}  // namespace ipusim::rtl
