#pragma once

#include <cstdint>

namespace ipusim::sim {

/// A range of tile addresses.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;

  [[nodiscard]] int64_t bytes() const { return end - begin; }
  [[nodiscard]] bool overlaps(const Extent& other) const { return begin < other.end && other.begin < end; }
  /// Grows to cover `count` copies of itself, `stride` bytes apart.
  void repeat(int64_t count, int64_t stride) { (stride < 0 ? begin : end) += (count - 1) * stride; }
};

}  // namespace ipusim::sim
