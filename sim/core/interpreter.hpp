#pragma once

#include "sim/core/architecture/context.hpp"
#include "sim/core/code_memory.hpp"

namespace ipusim::sim {

struct WatchedMemory;

/// Why `interpret` returned, and what it did until then.
struct Interpreted {
  enum class Reason : uint8_t {
    /// A jump backwards or through a register has found the budget spent.
    budget,
    /// `interpret_one` has done its instruction, or a watch has ended, and `interpret` would have gone on.
    stepped,
    /// A store may have changed the code.
    code_changed,

    /// `instruction` needs the tile. It has not been executed or counted.
    tile_instruction,
    /// A jump to itself that changes nothing, so the context will never do anything else.
    stuck,
    /// `cause` and `value` describe it.
    trap,
  };

  Reason reason;
  FaultCause cause;
  uint32_t value;
  Instruction instruction;
  int64_t retired;
  /// How many of those were divisions or square roots.
  int64_t divisions;
  /// A checker's finding has this too.
  uint64_t detail = 0;
};

/// Runs a context for about `budget` instructions. Its pc is left at the first instruction that did not complete.
Interpreted interpret(Context& context, CodeMemory& memory, int64_t budget);
/// The same, for exactly one.
Interpreted interpret_one(Context& context, CodeMemory& memory, int64_t budget = 0);
/// The same as either, with loads and stores going through `watch`. It also stops when that has seen enough.
Interpreted interpret_watched(Context& context, CodeMemory& memory, int64_t budget, const WatchedMemory& watch,
                              bool only_one = false);

}  // namespace ipusim::sim
