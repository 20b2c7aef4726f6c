#pragma once

#include <functional>

#include "compiler/tile/packing.hpp"
#include "compiler/tile/tile_program.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {

/// A program that does not fit in tile memory.
class OutOfMemory : public InputError {
 public:
  using InputError::InputError;

  /// The bytes that the fullest tile lacks, or 0 if that is not known.
  int64_t shortfall = 0;
};

/// Where each buffer goes. Buffers whose lives do not overlap share memory.
class Allocation {
 public:
  /// How many bytes a tile has for its buffers, which is known only roughly until their addresses are.
  struct Room {
    int64_t least;
    int64_t most;
  };

  /// There is a `room` for each tile. More time is spent on a tile whose buffers might otherwise not fit.
  Allocation(const TileProgram& program, std::span<const Room> rooms);

  /// How far the buffer's start lies below the top of the memory for buffers.
  [[nodiscard]] int64_t depth(BufferId buffer) const { return depths_[buffer]; }
  /// The memory that a tile's buffers need. If any tile's is more than its most room, the others' may be lower bounds,
  /// and the depths have no meaning.
  [[nodiscard]] int64_t extent(TileId tile) const { return extents_[tile.value]; }

  /// Those that some step uses, or that are persistent.
  [[nodiscard]] const std::vector<BufferId>& buffers_of(TileId tile) const { return buffers_of_tile_[tile.value]; }
  [[nodiscard]] const Life& life(BufferId buffer) const { return lives_.buffers[buffer]; }

  /// The error for a tile that needs `other_bytes` for code besides its buffers, and has only `capacity`.
  [[nodiscard]] OutOfMemory failure(TileId tile, int64_t other_bytes, int64_t capacity, uint32_t chip = 0) const;

 private:
  /// Packs the buffers that are not persistent, which lie beyond so many bytes of those that are.
  using Packer = std::function<int64_t(std::span<PackedBuffer> buffers, int64_t persistent)>;

  /// Keeps the tile's earlier packing if that is better.
  void place(uint32_t tile, const Packer& pack);
  void tighten(std::span<const Room> rooms);
  [[nodiscard]] Peak peak_of(TileId tile) const;
  [[nodiscard]] PackedBuffer unplaced(BufferId buffer) const;

  const TileProgram& program_;
  Lives lives_;
  std::vector<std::vector<BufferId>> buffers_of_tile_;
  std::vector<int64_t> depths_;
  std::vector<int64_t> extents_;
};

}  // namespace ipusim::compiler
