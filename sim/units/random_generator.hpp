#pragma once

#include <bit>
#include <cstdint>

#include "support/archive.hpp"

namespace ipusim::sim {

/// A tile's generator: xoroshiro128**, seeded through SplitMix64.
class RandomGenerator {
 public:
  explicit RandomGenerator(uint64_t seed = 0) : low_(mix(seed + golden)), high_(mix(seed + 2 * golden)) {}

  uint32_t next() {
    const uint64_t result = std::rotl(low_ * 5, 7) * 9;
    const uint64_t mixed = low_ ^ high_;
    low_ = std::rotl(low_, 24) ^ mixed ^ (mixed << 16);
    high_ = std::rotl(mixed, 37);
    return static_cast<uint32_t>(result >> 32);
  }

  void archive(Archive& archive) { archive(low_, high_, is_known); }

  /// In a timing-only run, its numbers are unknown once its seed was, or once a draw has been left out.
  bool is_known = true;

 private:
  static constexpr uint64_t golden = 0x9e3779b97f4a7c15;

  static uint64_t mix(uint64_t value) {
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
  }

  uint64_t low_;
  uint64_t high_;
};

}  // namespace ipusim::sim
