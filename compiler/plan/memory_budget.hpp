#pragma once

#include <set>
#include <span>

#include "compiler/plan/layout.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::compiler {

/// Shares out the compute tiles' memory: it balances the lasting data (weights, variables and literals) between them,
/// and sets the limits within which operations are planned.
class MemoryBudget {
 public:
  /// The machine's chip has the compute tiles only. `lasting_bytes` is the total of the weights and variables to come.
  /// A frugal plan takes more cycles to need less memory.
  MemoryBudget(const Machine& machine, int64_t lasting_bytes, bool frugal);

  /// The I/O tiles come after the compute tiles.
  [[nodiscard]] bool is_io_tile(TileId tile) const { return tile.value >= lasting_bytes_.size(); }
  /// What one operation may take of a tile's memory.
  [[nodiscard]] int64_t working_bytes() const { return working_bytes_; }
  /// How many bytes a tile may receive early, because their exchange was joined to an earlier one.
  [[nodiscard]] int64_t early_bytes() const { return early_bytes_; }

  /// Records that the plan needs a buffer of this size.
  void note_buffer(int64_t bytes) { hopeless_ |= bytes > tile_bytes_; }
  /// A single buffer is larger than a tile, so there is no point in going on.
  [[nodiscard]] bool hopeless() const { return hopeless_; }

  /// Finds a tile for lasting data, and charges it. That is the least loaded of `users`, or of all the tiles if the
  /// data would take that user well past the average.
  TileId house(std::span<const TileId> users, int64_t bytes);
  /// Charges a tile for the word that holds a literal, unless it has that literal already.
  void house_literal(TileId tile, uint32_t bits);

  /// Takes a layout on the first tiles. In a frugal plan, each such layout starts on the tile after the last one's end,
  /// because otherwise the first tiles would hold the code of every small operation.
  Layout deal(Layout layout);

 private:
  [[nodiscard]] TileId home_for(std::span<const TileId> users, int64_t bytes) const;

  int64_t tile_bytes_;
  bool frugal_;
  /// A tile takes lasting data for its own use until it holds this much.
  int64_t fair_share_;
  int64_t working_bytes_;
  int64_t early_bytes_;
  bool hopeless_ = false;
  size_t next_dealt_ = 0;
  /// For each compute tile.
  std::vector<int64_t> lasting_bytes_;
  std::set<std::pair<TileId, uint32_t>> literals_;
};

}  // namespace ipusim::compiler
