#pragma once

#include <cstdint>
#include <string>

namespace ipusim::sim {

/// An instruction in assembly, with numbered registers and no aliases.
struct Disassembly {
  std::string text;
  /// Whether it writes rd, and in which file.
  enum class Result : uint8_t { none, integer, real } result = Result::none;
};

Disassembly disassemble(uint32_t word, uint32_t pc);

}  // namespace ipusim::sim
