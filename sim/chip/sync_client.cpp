#include "sim/chip/sync_client.hpp"

#include <fmt/format.h>

#include "sim/base/transaction.hpp"
#include "sim/base/trap.hpp"

namespace ipusim::sim {

void SyncClient::require(bool holds, std::string_view complaint) {
  if (holds) return;
  complaint_ = fmt::format("the target of {} {}", socket.name(), complaint);
  throw Trap(Fault{.cause = FaultCause::rtl_error, .value = fault_value, .chip = chip_});
}

void SyncClient::start(uint32_t active_tiles) {
  active_tiles_ = active_tiles;
  released_.clear();
  sync_port::Word word = active_tiles;
  has_started_ = tlm_write(socket[0], sync_port::active_tiles, storage_of(word));
}

SyncClient::Release SyncClient::finish_sync() {
  require(has_started_, "refuses the number of active tiles");
  // The base protocol has no transaction without data. A sync has no arrivals if all the tiles sit it out.
  if (arrivals_.empty()) arrivals_.push_back({0, sync_port::no_tile, 0, 0});
  require(tlm_write(socket[0], sync_port::arrivals, std::as_bytes(std::span(arrivals_))), "refuses the arrivals");
  sync_port::Release release{};
  require(tlm_read(socket[0], sync_port::release, storage_of(release)), "gives no release");
  require(release.sets != 0 && release.sets <= all_tile_sets, "waits for no set of tiles");
  require(release.tiles <= active_tiles_, "releases more tiles than are active");

  words_.resize(release.tiles);
  require(words_.empty() || tlm_read(socket[0], sync_port::released_tiles, std::as_writable_bytes(std::span(words_))),
          "does not give the released tiles");
  released_.assign(words_.size(), {});
  bool is_valid = true;
  for (size_t i = 0; i < words_.size(); ++i) {
    released_[i] = TileId{words_[i].value()};
    is_valid &= released_[i].value < active_tiles_ && (i == 0 || released_[i - 1] < released_[i]);
  }
  require(is_valid, "releases tiles out of order, or tiles that are not active");
  return {Cycles{release.cycle.value()}, release.sets};
}

void SyncClient::archive(Archive& archive) {
  archive(released_);
  archive.require(std::ranges::adjacent_find(released_, std::greater_equal()) == released_.end() &&
                  (released_.empty() || released_.back().value < active_tiles_));
}

}  // namespace ipusim::sim
