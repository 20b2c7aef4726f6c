#pragma once

#include <fmt/format.h>
#include <sys/mman.h>

#include <cstring>

#include "sim/core/tile_core.hpp"
#include "support/files.hpp"

namespace ipusim::test {

/// A tile that only interprets and one that translates, to run the same code and be compared at every stop.
class TwinTiles {
 public:
  TwinTiles(const Machine& machine, size_t memory_bytes, sim::Translate policy)
      : interpreting_(machine, memory_bytes, sim::Translate::never), translating_(machine, memory_bytes, policy) {}

  /// Runs `image` from its start, for each budget in turn. A trap, a sync or an exit goes on at the next instruction.
  /// Gives the first difference in state, traps or cycles, or nothing.
  std::string difference(std::string_view image, std::span<const int64_t> budgets) {
    interpreting_.load(image);
    translating_.load(image);
    for (const int64_t budget : budgets) {
      const State expected = interpreting_.run(budget), found = translating_.run(budget);
      if (found != expected) return fmt::format("interpreted: {}\ntranslated:  {}", text(expected), text(found));
      const auto one = interpreting_.core.memory().bytes(), other = translating_.core.memory().bytes();
      if (std::memcmp(one.data(), other.data(), one.size()) != 0) return "the memories differ at " + text(found);
      stops_translated += translating_.core.memory().translation() != nullptr ? 1 : 0;
    }
    return {};
  }

  int64_t stops_translated = 0;

 private:
  /// The stop or the fault, the times and the count; then the running context's pc, flags, mode and registers.
  using State = std::vector<uint64_t>;
  static std::string text(const State& state) { return fmt::format("{:x}", fmt::join(state, " ")); }

  struct Side {
    Side(const Machine& machine, size_t bytes, sim::Translate policy)
        : code(policy),
          environment{machine, code},
          memory(bytes + sim::TileMemory::slack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS),
          core(environment, TileId{}, memory.bytes().first(bytes)) {}

    void load(std::string_view image) {
      const auto bytes = core.memory().bytes();
      std::memset(bytes.data(), 0, bytes.size());
      image.copy(reinterpret_cast<char*>(bytes.data()), bytes.size());
      core.start(TileAddress{isa::memory_base});
    }

    State run(int64_t budget) {
      Fault fault;
      sim::Stop stop{};
      try {
        stop = core.take_turn({budget}).stop;
      } catch (const sim::Trap& trap) {
        fault = trap.fault;
      }
      sim::Context& context = *core.live_context(core.context_number());
      State state = {static_cast<uint64_t>(stop), static_cast<uint64_t>(fault.cause), fault.value, fault.pc.value};
      for (const int64_t count : {core.clock().value, core.context_clock().value, core.retired()})
        state.push_back(count);
      state.insert(state.end(), {context.pc, context.fflags, context.frm});
      state.insert(state.end(), context.x.begin(), context.x.begin() + sim::discard_register);
      state.insert(state.end(), context.f.begin(), context.f.end());
      if (stop != sim::Stop::budget || fault.cause != FaultCause::none) context.pc += 4;
      if (fault.cause == FaultCause::bad_fetch) context.pc = isa::memory_base + core.retired() % 256 * 4;
      core.console().clear();
      return state;
    }

    sim::CodeCache code;
    sim::TileEnvironment environment;
    Mapping memory;
    sim::TileCore core;
  };

  Side interpreting_, translating_;
};

}  // namespace ipusim::test
