#pragma once

#include <array>
#include <cstdint>

#include "sim/core/architecture/instruction.hpp"

namespace ipusim::sim {

/// The architectural state of the supervisor or of a worker.
struct Context {
  uint32_t pc = 0;
  uint32_t fflags = 0;
  uint32_t frm = 0;
  std::array<uint32_t, discard_register + 1> x{};
  /// Halves are NaN-boxed.
  std::array<uint32_t, 32> f{};
};

/// Integer registers by their ABI names.
namespace xreg {
constexpr int sp = 2, a0 = 10, a1 = 11, a2 = 12, a7 = 17;
}

}  // namespace ipusim::sim
