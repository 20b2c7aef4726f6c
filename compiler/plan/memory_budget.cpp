#include "compiler/plan/memory_budget.hpp"

#include <algorithm>

namespace ipusim::compiler {

MemoryBudget::MemoryBudget(const Machine& machine, int64_t lasting_bytes, bool frugal)
    : tile_bytes_(machine.tile.memory), frugal_(frugal), lasting_bytes_(machine.chip.tiles) {
  const int64_t average = lasting_bytes / machine.chip.tiles;
  const int64_t spare = std::max<int64_t>(machine.tile.memory - average, 0);
  fair_share_ = average + (frugal ? 0 : spare / 8);
  working_bytes_ = spare / (frugal ? 8 : 3);
  early_bytes_ = frugal ? 0 : spare / 16;
}

TileId MemoryBudget::home_for(std::span<const TileId> users, int64_t bytes) const {
  // An I/O tile counts as full, so that lasting data never goes there.
  const auto held_by = [&](TileId tile) { return is_io_tile(tile) ? max_elements : lasting_bytes_[tile.value]; };
  const TileId user = *std::ranges::min_element(users, {}, held_by);
  const int64_t held = held_by(user);
  if (held == 0 || held + bytes <= fair_share_) return user;
  const auto least = std::ranges::min_element(lasting_bytes_);
  return *least + bytes / 2 < held ? TileId{least - lasting_bytes_.begin()} : user;
}

TileId MemoryBudget::house(std::span<const TileId> users, int64_t bytes) {
  const TileId tile = home_for(users, bytes);
  if (!is_io_tile(tile)) lasting_bytes_[tile.value] += bytes;
  return tile;
}

void MemoryBudget::house_literal(TileId tile, uint32_t bits) {
  if (!is_io_tile(tile) && literals_.insert({tile, bits}).second) lasting_bytes_[tile.value] += sizeof(bits);
}

Layout MemoryBudget::deal(Layout layout) {
  if (!frugal_) return layout;
  const size_t tiles = lasting_bytes_.size();
  for (TileId& tile : layout.tiles) tile = TileId{(tile.value + next_dealt_) % tiles};
  next_dealt_ = (next_dealt_ + layout.cells()) % tiles;
  return layout;
}

}  // namespace ipusim::compiler
