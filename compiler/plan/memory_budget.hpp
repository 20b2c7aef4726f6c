#pragma once

#include <set>
#include <span>

#include "compiler/plan/layout.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::compiler {

/// What a module will ask of a chip's memory.
struct MemoryDemand {
  /// The total of the weights and variables.
  int64_t lasting_bytes;
  /// The total of the results that are needed at once, at the fullest point.
  int64_t peak_bytes;
  /// The number of operations that need code, where a product counts as 1 and a simpler operation as less.
  double operations;
  /// What the plan may not use of any tile, such as the firmware and the stacks.
  int64_t reserved_bytes;
};

/// Shares out the compute tiles' memory. It balances the lasting data (weights, variables and literals) between them,
/// follows the results that are live on each, and sets the limits within which operations are planned.
///
/// The *room* of a tile is what would be left at the fullest point if all data were spread evenly. Code, imbalance and
/// the operations' own buffers each get a part of it.
class MemoryBudget {
 public:
  /// The machine's chip has the compute tiles only. Each level of `thrift` above 0 spends more cycles to need less
  /// memory.
  MemoryBudget(const Machine& machine, const MemoryDemand& demand, int thrift);

  /// The I/O tiles come after the compute tiles.
  [[nodiscard]] bool is_io_tile(TileId tile) const { return tile.value >= lasting_bytes_.size(); }
  /// The plan so far uses only the first so many tiles. That sets the time of every sync.
  [[nodiscard]] int64_t tiles_in_use() const { return tiles_in_use_; }

  /// What the next operation may take of any tile, for the copies of its operands, its scratch and its result.
  [[nodiscard]] int64_t working_bytes() const;
  /// How many bytes a tile may receive early, because their exchange was joined to an earlier one.
  [[nodiscard]] int64_t early_bytes() const { return early_bytes_; }
  /// How much more than an even share of one tensor a tile may hold.
  [[nodiscard]] int64_t imbalance_bytes() const { return imbalance_bytes_; }

  /// Weighs an operation's cycles against the bytes of code and descriptors that it puts on a tile, which stay there
  /// for the whole run. The result is the cycles, raised slightly within the operation's share of the room and steeply
  /// beyond it.
  [[nodiscard]] double score(double cycles, double code_bytes) const;

  /// Records that the plan needs a buffer of this size.
  void note_buffer(int64_t bytes) { hopeless_ |= bytes > tile_bytes_; }
  /// A single buffer is larger than a tile, so there is no point in going on.
  [[nodiscard]] bool hopeless() const { return hopeless_; }

  /// Into how many pieces each of so many boxes of lasting data is cut, so that it can be spread evenly.
  [[nodiscard]] int64_t pieces_for(int64_t box_bytes, int64_t boxes) const;
  /// Announces a tensor of lasting data, before its cells are housed.
  void expect(int64_t bytes) { housed_bytes_ += bytes; }
  /// Finds a tile for lasting data, and charges it. That is the least loaded of `users`, or of all the tiles if the
  /// data would take that user well past the average.
  TileId house(std::span<const TileId> users, int64_t bytes);
  /// Charges a tile for the buffer that holds a literal, unless it has that literal already.
  void house_literal(TileId tile, uint32_t bits);

  /// Charges the tiles for a result with elements of this size, or refunds them if the size is negative.
  void hold(const Layout& layout, int64_t element_size);

  /// Takes a layout on the first tiles. In a thrifty plan, each such layout starts on the tile after the last one's
  /// end, because otherwise the first tiles would hold the code of every small operation.
  Layout deal(Layout layout) { return thrift_ > 0 ? deal(std::move(layout), tiles()) : layout; }
  /// Does so in any plan, going round the first `among` tiles.
  Layout deal(Layout layout, int64_t among);

 private:
  [[nodiscard]] int64_t tiles() const { return std::ssize(lasting_bytes_); }
  [[nodiscard]] TileId home_for(std::span<const TileId> users, int64_t bytes) const;

  int64_t tile_bytes_;
  /// Dealing keeps these groups of neighbouring tiles together, so that they can still take a broadcast.
  int64_t neighbours_;
  MemoryDemand demand_;
  int thrift_;
  int64_t imbalance_bytes_;
  int64_t early_bytes_;
  /// What is kept free for the code of all the operations, and one operation's share of it.
  int64_t code_bytes_;
  double code_share_;

  bool hopeless_ = false;
  int64_t next_dealt_ = 0;
  int64_t tiles_in_use_ = 1;
  int64_t housed_bytes_ = 0;
  /// For each compute tile.
  std::vector<int64_t> lasting_bytes_;
  std::vector<int64_t> live_bytes_;
  std::set<std::pair<TileId, uint32_t>> literals_;
};

}  // namespace ipusim::compiler
