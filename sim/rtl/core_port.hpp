#pragma once

#include <array>
#include <deque>

#include "sim/blocks/processor.hpp"
#include "sim/rtl/design_bench.hpp"

namespace ipusim::rtl {

/// Drives the pins of a RISC-V core: its memory ports, its coprocessor port and RVFI. docs/rtl-core.md lists them.
///
/// A core's stores reach the tile's memory when they retire. Until then they are kept here, where its loads see them.
class CorePort {
 public:
  using Registers = std::array<uint32_t, 32>;

  /// What RVFI has reported.
  struct Retired : blocks::Retirement {
    bool trap = false;
  };

  explicit CorePort(DesignBench& bench);

  /// Resets the core, and feeds it instructions that set its registers and jump to `pc`.
  void load(const sim::TileMemory& memory, const Registers& registers, uint32_t pc);
  /// Clocks the core until it retires an instruction, which ought to be `word`. If the coprocessor `serves` that one,
  /// and the core first asks for it, returns nothing.
  std::optional<Retired> run(const sim::TileMemory& memory, uint32_t word, bool serves);
  /// Answers that request, with a value for rd or without, and clocks the core until it retires an instruction.
  Retired answer(const sim::TileMemory& memory, std::optional<uint32_t> value);
  /// This byte's store has retired. Fails unless it is the next that the core writes on its memory port.
  void expect_store(uint32_t address, std::byte value);
  /// Clocks the core until it has written all the stores that have retired. After that it must be loaded anew.
  /// If it `stops` at its next instruction, as any core does at an `ecall`, it must have written nothing more.
  void finish_stores(const sim::TileMemory& memory, bool stops);

 private:
  struct MemoryPins {
    Pin valid, ready, address, read_data;
  };
  struct Coprocessor {
    Pin valid, instruction, ready, wait, writes, value;
  };
  struct Store {
    uint32_t address;
    std::byte value;
  };

  [[nodiscard]] MemoryPins memory_pins(const std::string& prefix) const;
  [[nodiscard]] uint32_t read_word(const sim::TileMemory& memory, uint32_t address);
  void serve_memory(const sim::TileMemory& memory);
  void match_stores();
  /// Throws Mismatch for the oldest byte that has no match.
  [[noreturn]] void refuse_unmatched() const;
  [[nodiscard]] std::optional<Retired> retirement();
  /// Finishes a clock that has been settled.
  std::optional<Retired> finish_clock(const sim::TileMemory& memory);
  void end_clock();

  DesignBench& bench_;
  MemoryPins data_ = memory_pins("mem_");
  Pin write_data_ = bench_.output("mem_wdata", 32);
  Pin strobes_ = bench_.output("mem_wstrb", 4);
  std::optional<MemoryPins> fetch_;
  std::optional<Coprocessor> coprocessor_;
  Pin retires_ = bench_.output("rvfi_valid", 1);
  Pin traps_ = bench_.output("rvfi_trap", 1);
  Pin order_ = bench_.output("rvfi_order", 64);
  std::vector<std::pair<uint32_t blocks::Retirement::*, Pin>> fields_;

  std::optional<uint64_t> last_order_;
  /// The bytes that the core has written and not yet retired, or the reverse. One of the two is empty.
  std::deque<Store> written_, retired_;
  /// For how many clocks the oldest of those has had no match, while the memory port was idle.
  int64_t unmatched_clocks_ = 0;

  /// During `load`, these are the instructions at the core's first address, and those that they jump to.
  std::vector<uint32_t> boot_code_, loader_;
  std::optional<uint32_t> boot_address_;
};

}  // namespace ipusim::rtl
