#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "spec/units.hpp"

namespace ipusim::tiles {

struct Location {
  ChipId chip;
  TileId tile;
};

/// So many consecutive elements of an array are on this tile.
struct Stretch {
  Location location;
  int64_t elements;
};

/// Equal stretches, to within one element, on each of these tiles in turn.
std::vector<Stretch> spread_over(const std::vector<Location>& tiles, int64_t elements);

class Program;

/// Consecutive elements of an array, taken as flat and row-major. It is valid while its program is.
struct Slice {
  const Program* program = nullptr;
  uint32_t array = 0;
  int64_t first = 0;
  int64_t size = 0;

  /// `count` of these elements, from number `from`. Throws InputError if there are not so many.
  [[nodiscard]] Slice part(int64_t from, int64_t count) const;
};

}  // namespace ipusim::tiles
