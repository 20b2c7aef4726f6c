#pragma once

/// @file
/// How the arrays of a tiles::Program are mapped to tiles, and how their parts are named.

#include <cstdint>
#include <string>
#include <vector>

#include "spec/units.hpp"

namespace ipusim::tiles {

/// Identifies a tile by its chip and its number within that chip.
struct Location {
  ChipId chip;
  TileId tile;
};

/// A run of consecutive elements of an array that one tile holds. An array's mapping is a list of these.
struct Stretch {
  Location location;
  int64_t elements;
};

/// Returns a mapping that divides `elements` between these tiles in turn, equally to within one element.
std::vector<Stretch> spread_over(const std::vector<Location>& tiles, int64_t elements);

class Program;

/// Consecutive elements of an array, taken as flat and row-major. It is valid while its program is.
struct Slice {
  const Program* program = nullptr;
  uint32_t array = 0;
  int64_t first = 0;
  int64_t size = 0;

  /// Returns `count` elements of this slice, from its element `from`. Throws InputError if there are not so many.
  [[nodiscard]] Slice part(int64_t from, int64_t count) const;
};

}  // namespace ipusim::tiles
