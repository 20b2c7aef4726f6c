#pragma once

#include <memory>
#include <span>
#include <vector>

#include "sim/core/architecture/code_page.hpp"

namespace ipusim::sim::translator {

/// A tile's decoded pages as one run of instructions, and what can be told about them without running them.
struct Listing {
  struct Line {
    /// Null between the pages.
    const Instruction* instruction = nullptr;
    /// A branch or a direct jump leads here; from here or further on, if it heads a loop.
    bool is_target = false;
    bool heads_loop = false;
  };

  Listing(std::span<const std::shared_ptr<const CodePage>> pages, uint32_t bytes_of_memory);

  [[nodiscard]] uint32_t address_of(size_t line) const { return first_address + 4 * static_cast<uint32_t>(line); }
  [[nodiscard]] size_t line_at(uint32_t address) const { return (address - first_address) / 4; }
  [[nodiscard]] bool has(uint32_t address) const {
    return address % 4 == 0 && line_at(address) < lines.size() && lines[line_at(address)].instruction != nullptr;
  }

  /// Whether it is an auipc whose jalr comes next.
  [[nodiscard]] bool starts_call(size_t line) const;

  uint32_t first_address = 0;
  uint32_t memory_bytes;
  /// As CodeMemory::code_end.
  uint32_t code_end;
  std::vector<Line> lines;
  /// The registers that are used, the busiest first.
  std::vector<uint8_t> integers, floats;
  /// Whether any instruction may round, or raise a flag.
  bool uses_floats = false;
};

}  // namespace ipusim::sim::translator
