#include "compiler/plan/memory_budget.hpp"

#include <algorithm>

#include "compiler/plan/boxes.hpp"

namespace ipusim::compiler {

MemoryBudget::MemoryBudget(const Machine& machine, const MemoryDemand& demand, int thrift)
    : tile_bytes_(machine.tile.memory),
      neighbours_(machine.exchange.broadcast_factor),
      demand_(demand),
      thrift_(thrift),
      lasting_bytes_(machine.chip.tiles),
      live_bytes_(machine.chip.tiles) {
  const int64_t even = demand.reserved_bytes + (demand.lasting_bytes + demand.peak_bytes) / tiles();
  const int64_t room = std::max(tile_bytes_ - even, tile_bytes_ / 32);
  // Finer pieces need more descriptors, so the first level of thrift leaves them alone.
  imbalance_bytes_ = (room / 8) >> std::max(thrift - 1, 0);
  early_bytes_ = thrift > 0 ? 0 : room / 16;
  // An operation seldom has a use for more code than this, so a short program leaves the rest to its data.
  constexpr double ample_code_bytes = 6144;
  const double operations = std::max(demand.operations, 1.0);
  const double share = std::min(static_cast<double>(room) / 3 / operations, ample_code_bytes);
  code_bytes_ = static_cast<int64_t>(share * operations);
  code_share_ = share / (1 << thrift);
}

int64_t MemoryBudget::working_bytes() const {
  int64_t fullest = 0;
  for (size_t tile = 0; tile < live_bytes_.size(); ++tile)
    fullest = std::max(fullest, lasting_bytes_[tile] + live_bytes_[tile]);
  const int64_t to_be_housed = std::max<int64_t>(demand_.lasting_bytes - housed_bytes_, 0) / tiles();
  const int64_t free = tile_bytes_ - demand_.reserved_bytes - code_bytes_ - early_bytes_ - fullest - to_be_housed;
  // Buffers with different lives leave gaps between them.
  const int64_t usable = free - free * (1 + 2 * thrift_) / 10;
  return std::max(usable, tile_bytes_ / 64);
}

double MemoryBudget::score(double cycles, double code_bytes) const {
  // Using the whole share must save 1% of the cycles, and each further share a quarter. With thrift, a tenth
  // less code is worth about a third more cycles there.
  const double shares = code_bytes / code_share_;
  const double beyond = 1 + 0.25 * std::max(shares - 1, 0.0);
  return cycles * (1 + 0.01 * shares) * (thrift_ > 0 ? beyond * beyond * beyond : beyond);
}

int64_t MemoryBudget::pieces_for(int64_t box_bytes, int64_t boxes) const {
  return std::clamp<int64_t>(ceil_div(box_bytes, imbalance_bytes_ / 2 + 1), 1, std::max<int64_t>(tiles() / boxes, 1));
}

TileId MemoryBudget::home_for(std::span<const TileId> users, int64_t bytes) const {
  // An I/O tile counts as full, so that lasting data never goes there.
  const auto held_by = [&](TileId tile) { return is_io_tile(tile) ? max_elements : lasting_bytes_[tile.value]; };
  const TileId user = *std::ranges::min_element(users, {}, held_by);
  const int64_t held = held_by(user);
  if (held == 0 || held + bytes <= housed_bytes_ / tiles() + imbalance_bytes_) return user;
  const auto least = std::ranges::min_element(lasting_bytes_);
  return *least + bytes / 2 < held ? TileId{least - lasting_bytes_.begin()} : user;
}

TileId MemoryBudget::house(std::span<const TileId> users, int64_t bytes) {
  const TileId tile = home_for(users, bytes);
  if (is_io_tile(tile)) return tile;
  lasting_bytes_[tile.value] += bytes;
  tiles_in_use_ = std::max<int64_t>(tiles_in_use_, tile.value + 1);
  return tile;
}

void MemoryBudget::house_literal(TileId tile, uint32_t bits) {
  if (!is_io_tile(tile) && literals_.insert({tile, bits}).second) lasting_bytes_[tile.value] += literal_bytes;
}

void MemoryBudget::hold(const Layout& layout, int64_t element_size) {
  const Shape parts = layout.parts();
  Shape part(layout.rank(), 0);
  for (const TileId tile : layout.tiles) {
    int64_t bytes = element_size;
    for (size_t axis = 0; axis < part.size(); ++axis)
      bytes *= layout.cuts[axis][part[axis] + 1] - layout.cuts[axis][part[axis]];
    if (!is_io_tile(tile)) live_bytes_[tile.value] += bytes;
    tiles_in_use_ = std::max(tiles_in_use_, std::min<int64_t>(tile.value + 1, tiles()));
    next_index(part, parts);
  }
}

Layout MemoryBudget::deal(Layout layout, int64_t among) {
  const int64_t first = next_dealt_ % among / neighbours_ * neighbours_;
  for (TileId& tile : layout.tiles) tile = TileId{(tile.value + first) % among};
  next_dealt_ = round_up(first + std::ssize(layout.tiles), neighbours_);
  return layout;
}

}  // namespace ipusim::compiler
