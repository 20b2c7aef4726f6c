#include <fmt/format.h>

#include <algorithm>

#include "sim/rtl/block_instance.hpp"
#include "sim/rtl/shipped_transactors.hpp"

namespace ipusim::rtl {

extern "C" const Plugin* ipusim_shipped_sync();

namespace {

class SyncKind final : public Kind<SyncRequest> {
 public:
  explicit SyncKind(const Machine& machine) : machine_(machine) {}

  [[nodiscard]] const Plugin& shipped() const override { return *ipusim_shipped_sync(); }

  [[nodiscard]] std::unique_ptr<Transactor<SyncRequest>> transactor(const Plugin& plugin, Bench& bench) const override {
    return plugin.transactors.sync != nullptr ? plugin.transactors.sync(bench) : make_sync_transactor(bench);
  }

  std::string flaw(const SyncRequest& request, const Response& response) override {
    if (request.starts_tiles != 0) active_tiles_ = request.starts_tiles;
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
    if (!tiles.empty() && tiles.back() >= active_tiles_)
      return fmt::format("it wakes tile {}, which is not active", tiles.back());
    return "";
  }

  void write(const SyncRequest& request, RecordWriter& record) const override {
    Table arrivals;
    for (const sim::SyncArrival& arrival : request.arrivals)
      arrivals.push_back(
          {arrival.tile.value, arrival.syncs_to_skip, arrival.time.value, static_cast<int64_t>(arrival.set)});
    record.number("starts_tiles", request.starts_tiles);
    record.table("arrivals", arrivals);
  }

  SyncRequest read(const RecordReader& record) override {
    constexpr int64_t word = RecordReader::largest_word;
    SyncRequest request{static_cast<uint32_t>(record.number("starts_tiles"))};
    for (const auto& row : record.table("arrivals", {word, word, last_recorded_cycle, sim::tile_sets - 1}))
      request.arrivals.push_back(
          {TileId{row[0]}, static_cast<uint32_t>(row[1]), Cycles{row[2]}, static_cast<uint64_t>(row[3])});
    if (request.starts_tiles != 0) active_tiles_ = request.starts_tiles;
    RecordReader::require(active_tiles_ >= 1 && active_tiles_ <= machine_.chip.tiles,
                          "no sync has started a number of tiles that the chip has");
    for (const sim::SyncArrival& arrival : request.arrivals)
      RecordReader::require(arrival.tile.value < active_tiles_, "a tile is not active");
    return request;
  }

  [[nodiscard]] std::string describe(const SyncRequest& request) const override {
    return fmt::format("a sync of {} arrivals", request.arrivals.size());
  }

  [[nodiscard]] std::string name_of_time() const override { return "the cycle of the release"; }

  [[nodiscard]] std::string name_of_word(const SyncRequest& /*request*/, size_t index) const override {
    return index == 0 ? "the mask of the sets" : fmt::format("woken tile {}", index - 1);
  }

  [[nodiscard]] std::string show_word(const SyncRequest& /*request*/, size_t /*index*/, uint32_t word) const override {
    return std::to_string(word);
  }

 private:
  const Machine& machine_;
  /// How many tiles the present program has started.
  uint32_t active_tiles_ = 0;
};

}  // namespace

template <>
std::unique_ptr<Kind<SyncRequest>> make_kind(const Machine& machine) {
  return std::make_unique<SyncKind>(machine);
}

template <>
NewBlock new_block<block_number("sync")>(const Machine& machine, const Site& site, const BenchOptions& options,
                                         const std::any& model) {
  return new_block_of<SyncRequest>(machine, site, options, model);
}

}  // namespace ipusim::rtl
