#pragma once

#include "compiler/tile/lives.hpp"
#include "compiler/tile/tile_program.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {

/// A program that does not fit in tile memory.
class OutOfMemory : public InputError {
 public:
  using InputError::InputError;
};

/// Where each buffer goes. Buffers whose lives do not overlap share memory.
class Allocation {
 public:
  explicit Allocation(const TileProgram& program);

  /// How far the buffer's start lies below the top of the memory for buffers.
  [[nodiscard]] int64_t depth(BufferId buffer) const { return depths_[buffer]; }
  /// The memory that a tile's buffers need.
  [[nodiscard]] int64_t extent(TileId tile) const { return extents_[tile.value]; }

  /// Only where it changes.
  [[nodiscard]] std::vector<MemoryLevel> levels(TileId tile) const;

  /// The error for a tile that needs `other_bytes` for code besides its buffers, and has only `capacity`.
  [[nodiscard]] OutOfMemory failure(TileId tile, int64_t other_bytes, int64_t capacity, uint32_t chip = 0) const;

 private:
  void place(uint32_t tile);

  const TileProgram& program_;
  Lives lives_;
  std::vector<std::vector<BufferId>> buffers_of_tile_;
  std::vector<int64_t> depths_;
  std::vector<int64_t> extents_;
  /// The step at which each tile reaches its extent.
  std::vector<uint32_t> fullest_steps_;
};

}  // namespace ipusim::compiler
