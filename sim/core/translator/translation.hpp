#pragma once

#include <memory>
#include <span>
#include <vector>

#include "sim/core/architecture/code_page.hpp"
#include "sim/core/architecture/context.hpp"
#include "support/files.hpp"

namespace ipusim::sim {

/// All the code that a tile has decoded, as x86-64. It never changes, and any tiles and threads may share it.
///
/// It does only the usual case of each instruction. Before a trap, a store to code, the end of the budget or an
/// instruction that needs the tile, it stops and leaves that instruction to the interpreter.
class Translation {
 public:
  struct Progress {
    /// Of the budget. It may be negative.
    int64_t left = 0;
    int64_t divisions = 0;
    /// Set if the run stops at one that needs the tile.
    Instruction tile_instruction{};
    /// The host's floating-point control and flags.
    uint32_t mxcsr = 0;
  };

  /// Where an instruction's code is, and how many instructions that code takes to be done but not yet counted.
  struct Entry {
    const std::byte* code;
    int64_t uncounted;
  };

  /// Whether this host is x86-64 with AVX2, FMA, F16C and BMI2.
  static bool is_possible();

  /// `pages` is by offset in a memory of `memory_bytes`, with null for those not decoded, and some page that is.
  /// Gives null if the host refuses executable memory.
  static std::shared_ptr<const Translation> of(std::span<const std::shared_ptr<const CodePage>> pages,
                                               uint32_t memory_bytes);

  /// Runs from the context's pc, if that is translated, and leaves it at the first instruction that was not executed.
  /// False, with nothing done, if the host lacks the context's rounding mode.
  bool run(Context& context, std::byte* memory, Progress& progress) const;

  [[nodiscard]] size_t host_bytes() const { return code_.bytes().size() + entries_.size() * sizeof(Entry); }

 private:
  Mapping code_;
  std::vector<Entry> entries_;
  bool uses_floats_ = false;
};

}  // namespace ipusim::sim
