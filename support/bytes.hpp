#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

namespace ipusim {

/// Copies to the start of `to`. std::ranges::copy would go byte by byte between spans, in GCC 12's library.
inline void copy_bytes(std::span<const std::byte> from, std::span<std::byte> to) {
  std::copy_n(from.data(), from.size(), to.data());
}

}  // namespace ipusim
