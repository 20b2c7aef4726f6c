#pragma once

#include <memory>
#include <vector>

#include "sim/chip/tile.hpp"
#include "support/files.hpp"

namespace ipusim::sim {

/// A chip's tiles, and the one mapping that holds their memory. A page costs the host nothing until it is touched.
class TileArray {
 public:
  /// The tiles become children of the module that is being constructed. Throws UnrecoverableError.
  explicit TileArray(const TileEnvironment& environment);

  Tile& operator[](TileId tile) { return *tiles_[tile.value]; }
  [[nodiscard]] Core& core(TileId tile) const { return *cores_[tile.value]; }
  [[nodiscard]] std::span<Core* const> cores() const { return cores_; }
  /// Their Core::state_bytes.
  [[nodiscard]] size_t core_bytes() const { return core_bytes_; }

  /// Resets every tile and zeroes its memory, which gives the pages back to the host.
  void clear();
  /// Zeroes the memory of one tile.
  void clear(TileId tile);

 private:
  /// The distance between two tiles' memories.
  size_t stride_;
  Mapping memory_;
  std::vector<std::unique_ptr<Tile>> tiles_;
  /// Reaching a core through its tile would cost a cache miss in every turn.
  std::vector<Core*> cores_;
  size_t core_bytes_ = 0;
};

}  // namespace ipusim::sim
