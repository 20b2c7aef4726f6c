#pragma once

#include <cstddef>
#include <cstdint>

namespace ipusim::sim {

/// Asks the host to load these bytes into its cache. A chip's state is far larger than that, and most of a short
/// step would otherwise be spent waiting for memory. The bytes need not exist.
inline void prefetch(const void* start, size_t bytes) {
  constexpr size_t line = 64;
  const size_t skew = reinterpret_cast<uintptr_t>(start) % line;
  for (size_t offset = 0; offset < bytes + skew; offset += line)
    __builtin_prefetch(static_cast<const char*>(start) + offset, 0, 2);
}

}  // namespace ipusim::sim
