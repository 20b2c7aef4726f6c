#pragma once

#include <cstdint>

namespace ipusim::sim {

/// Adds one more value to a hash. It is a bijection of each argument, so a change of one value always shows.
constexpr uint64_t mix_into(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
  return hash ^ hash >> 32;
}

}  // namespace ipusim::sim
