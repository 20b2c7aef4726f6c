#pragma once

// Where the parts of a quantised tensor hold its numbers, along the axis of its Coding. Part 0 is the codes, and the
// others are the zero points and the scales.

#include <algorithm>
#include <numeric>

#include "compiler/graph/primitives.hpp"
#include "spec/units.hpp"

namespace ipusim::compiler {

inline size_t part_count(const Coding& coding) { return 1 + (coding.shifted ? 1 : 0) + (coding.scaled ? 1 : 0); }

/// How many numbers one element of a part serves, or 0 if it serves the whole axis.
inline int64_t numbers_served(const Coding& coding, size_t part) {
  if (part > 0) return coding.group;
  return coding.packed ? 2 : 1;
}

/// The element of a part that serves the number at a position.
inline int64_t stored_position(const Coding& coding, size_t part, int64_t position) {
  const int64_t served = numbers_served(coding, part);
  return served == 0 ? 0 : position / served;
}

/// The elements of a part that serve so many numbers, which start at a multiple of `cut_multiple`.
inline int64_t stored_extent(const Coding& coding, size_t part, int64_t numbers) {
  const int64_t served = numbers_served(coding, part);
  return served == 0 ? std::min<int64_t>(numbers, 1) : ceil_div(numbers, served);
}

/// A cut at a multiple of this divides no byte and no group.
inline int64_t cut_multiple(const Coding& coding) {
  return std::lcm(numbers_served(coding, 0), std::max<int64_t>(coding.group, 1));
}

}  // namespace ipusim::compiler
