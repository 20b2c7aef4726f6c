#pragma once

#include <algorithm>
#include <cstdint>

namespace ipusim::sim {

/// A range of addresses that is known to lie in a tile's memory.
struct AddressRange {
  uint32_t begin;
  uint32_t end;

  [[nodiscard]] uint32_t bytes() const { return end - begin; }
  [[nodiscard]] bool overlaps(const AddressRange& other) const { return begin < other.end && other.begin < end; }
  /// The least range that has both.
  [[nodiscard]] AddressRange joined(const AddressRange& other) const {
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
  friend bool operator==(const AddressRange&, const AddressRange&) = default;
};

/// A range of tile addresses that a program asks for, which may reach far beyond the memory.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;

  [[nodiscard]] int64_t bytes() const { return end - begin; }
  [[nodiscard]] bool overlaps(const Extent& other) const { return begin < other.end && other.begin < end; }
  /// Grows to cover `count` copies of itself, `stride` bytes apart.
  void repeat(int64_t count, int64_t stride) { (stride < 0 ? begin : end) += (count - 1) * stride; }
  /// For an extent that has been found to be in memory.
  [[nodiscard]] AddressRange range() const { return {static_cast<uint32_t>(begin), static_cast<uint32_t>(end)}; }
};

}  // namespace ipusim::sim
