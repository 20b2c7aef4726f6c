#pragma once

#include <set>
#include <span>
#include <vector>

#include "sim/base/trap.hpp"
#include "spec/machine/machine.hpp"
#include "support/archive.hpp"

namespace ipusim::sim {

/// What is wrong with a chip, and the checks that find it. Its checks throw Trap, and count what they find.
class ChipHealth {
 public:
  struct Cell {
    TileId tile;
    TileAddress address;
    uint8_t bit = 0;
  };

  /// Out of reset.
  bool ready = false;
  uint64_t parity_errors = 0;
  uint64_t hangs = 0;

  explicit ChipHealth(ChipId chip) : chip_(chip) {}

  /// The caller changes the bit.
  void flip(const Cell& cell) { flipped_.push_back(cell); }
  /// The bit reads as 1 for good.
  void stick(const Cell& cell) { stuck_.push_back(cell); }
  void hang(TileId tile) { hung_.insert(tile); }
  [[nodiscard]] bool is_hung(TileId tile) const { return hung_.contains(tile); }
  [[nodiscard]] bool has_hung_tiles() const { return !hung_.empty(); }

  /// Checks all the memory of the first so many tiles.
  void scrub(uint32_t tiles);
  void check_read(TileId tile, uint64_t address, uint64_t bytes);
  /// A write gives its bytes the right parity.
  void note_write(TileId tile, uint64_t address, uint64_t bytes);
  void note_cleared() { flipped_.clear(); }
  /// Makes a tile's memory, which was just written, what its cells really hold.
  void settle(TileId tile, std::span<std::byte> memory);

  /// Only stuck bits outlast it.
  void reset();
  void replace_cells() { stuck_.clear(); }

  void archive(Archive& archive, const Machine& machine);

 private:
  template <typename Predicate>
  void check(Predicate applies);

  ChipId chip_;
  std::vector<Cell> flipped_;
  std::vector<Cell> stuck_;
  std::set<TileId> hung_;
};

}  // namespace ipusim::sim
