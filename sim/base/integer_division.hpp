#pragma once

// Division as RISC-V defines it: dividing by zero and overflowing give results, not traps.

#include <cstdint>

namespace ipusim::sim {

inline int32_t signed_quotient(int32_t a, int32_t b) {
  if (b == 0) return -1;
  return b == -1 ? static_cast<int32_t>(0U - static_cast<uint32_t>(a)) : a / b;
}

inline int32_t signed_remainder(int32_t a, int32_t b) {
  if (b == 0) return a;
  return b == -1 ? 0 : a % b;
}

}  // namespace ipusim::sim
