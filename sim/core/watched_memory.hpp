#pragma once

#include <cstring>

#include "sim/core/access_checker.hpp"
#include "sim/core/supersteps/superstep_compiler.hpp"

namespace ipusim::sim {

/// A worker that has declared that neither its time nor the addresses that it writes depend on its data. In a
/// timing-only run it may load unknown bytes, and gets zeros for them.
struct SteadyWorker {
  bool is_declared = false;
  /// It has loaded such zeros, so what it writes from then on is unknown.
  bool is_misled = false;
  /// What it has stored since. Those bytes become unknown when it exits, as it may read them back until then.
  AddressSet stored;
};

/// How scalar instructions reach memory while a superstep is being compiled, and throughout a timing-only or
/// checked run.
/// The addresses are known to exist.
struct WatchedMemory {
  TileMemory& memory;
  SteadyWorker& steady;
  /// It is null unless a superstep is being compiled.
  SuperstepCompiler* compiler;
  bool in_supervisor;
  /// It is null unless the run is checked.
  AccessChecker* checker = nullptr;

  /// Returns false if the instruction need not be watched after all.
  [[nodiscard]] bool watches(const Instruction& instruction, uint32_t pc) const {
    if (checker != nullptr) checker->note_instruction(instruction, pc);
    if (compiler == nullptr) return true;
    compiler->note_instruction(instruction, in_supervisor);
    return !compiler->has_given_up();
  }

  /// Returns false if the bytes are unknown, and are needed.
  template <typename Value>
  bool load(uint32_t address, Value& value) const {
    const AddressRange range{address, address + uint32_t{sizeof(Value)}};
    if (checker != nullptr) checker->check_scalar(range, false);
    if (!memory.knows(range)) {
      if (!steady.is_declared) return false;
      if (compiler != nullptr) compiler->note_unknown_load(range, memory);
      steady.is_misled = true;
      value = 0;
      return true;
    }
    if (compiler != nullptr) compiler->note_load(range);
    std::memcpy(&value, memory.readable(range), sizeof(Value));
    return true;
  }

  /// It does not drop decoded code.
  template <typename Value>
  void store(uint32_t address, Value value) const {
    const AddressRange range{address, address + uint32_t{sizeof(Value)}};
    if (checker != nullptr) checker->check_scalar(range, true);
    std::byte* const place = memory.receivable(range, TileMemory::Write::partial);
    if (compiler != nullptr) compiler->note_store(range, place);
    std::memcpy(place, &value, sizeof(Value));
    memory.learn(range);
    if (steady.is_misled) steady.stored.add(range);
  }
};

}  // namespace ipusim::sim
