#pragma once

#include <cstddef>

namespace ipusim::sim {

/// Asks the host to load these bytes into its cache. A chip's state is far larger than that, and most of a short
/// step would otherwise be spent waiting for memory. The bytes need not exist.
inline void prefetch(const void* start, size_t bytes) {
  constexpr size_t line = 64;
  for (size_t offset = 0; offset < bytes; offset += line) __builtin_prefetch(static_cast<const char*>(start) + offset);
}

}  // namespace ipusim::sim
