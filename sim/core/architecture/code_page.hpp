#pragma once

#include <array>

#include "sim/core/architecture/instruction.hpp"

namespace ipusim::sim {

/// An aligned block of tile memory, decoded. The last entry is `Op::end_of_page`.
struct CodePage {
  static constexpr uint32_t bytes = 1024;
  std::array<Instruction, bytes / 4 + 1> instructions;
};

}  // namespace ipusim::sim
