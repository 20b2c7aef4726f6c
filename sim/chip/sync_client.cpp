#include "sim/chip/sync_client.hpp"

#include "sim/base/transaction.hpp"
#include "support/error.hpp"

namespace ipusim::sim {

void SyncClient::require(bool holds, std::string_view complaint) const {
  if (!holds) throw UnrecoverableError("the target of {} {}", socket.name(), complaint);
}

void SyncClient::start(uint32_t active_tiles) {
  active_tiles_ = active_tiles;
  sync_port::Word word = active_tiles;
  require(tlm_write(socket[0], sync_port::active_tiles, storage_of(word)), "refuses the number of active tiles");
}

SyncClient::Release SyncClient::finish_sync() {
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

}  // namespace ipusim::sim
