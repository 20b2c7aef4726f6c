#pragma once

#include <algorithm>
#include <cstring>
#include <span>

#include "spec/registers/registers.hpp"

namespace ipusim::sim {

/// The part of a host's access that falls in one register.
struct RegisterWord {
  /// Null in a hole.
  const Register* reg;
  uint64_t offset;
  size_t bytes;
  /// In their places in the register.
  uint64_t bits;
};

/// Calls `visit` with each RegisterWord of an access to BAR 0.
template <typename Visit>
void for_each_register(uint64_t offset, std::span<const std::byte> data, Visit visit) {
  while (!data.empty()) {
    const uint64_t within = offset % 8;
    const size_t bytes = std::min<size_t>(8 - within, data.size());
    uint64_t bits = 0;
    std::memcpy(&bits, data.data(), bytes);
    const Register* found = std::ranges::lower_bound(reg::all, offset - within, {}, &Register::offset);
    const bool exists = found != std::end(reg::all) && found->offset == offset - within;
    visit(RegisterWord{exists ? found : nullptr, offset, bytes, bits << 8 * within});
    offset += bytes;
    data = data.subspan(bytes);
  }
}

}  // namespace ipusim::sim
