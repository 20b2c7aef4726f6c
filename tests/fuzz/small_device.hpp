#pragma once

// What the two targets with a device share. Include this once in a program.

#include <tbb/global_control.h>

#include "sim/ipu.hpp"
#include "spec/machine/reader.hpp"
#include "tests/fuzz/harness.hpp"

/// SystemC's library refers to it, but libFuzzer has the `main`.
int sc_main(int /*count*/, char** /*arguments*/) { return 1; }  // NOLINT(misc-definitions-in-headers)

namespace ipusim::fuzz {

constexpr uint32_t chip_count = 2;
constexpr uint32_t tile_count = 4;
constexpr uint32_t tile_bytes = 16 << 10;

/// Also keeps the model to one thread, so that an input does the same each time.
inline Machine small_machine() {
  static const tbb::global_control one_thread(tbb::global_control::max_allowed_parallelism, 1);
  Machine machine = load_machine("mk2");
  machine.chips = chip_count;
  machine.chip.tiles = tile_count;
  machine.tile.memory = tile_bytes;
  machine.streaming_memory.size = 1 << 20;
  return machine;
}

/// A chip's tiles share one mapping, in which ASan sees no borders. This marks them.
class TileGuards {
 public:
  explicit TileGuards(sim::Ipu& ipu) {
    for (uint32_t chip = 0; chip < chip_count; ++chip) {
      for (uint32_t tile = 0; tile < tile_count; ++tile)
        memories_.push_back(ipu.chip(ChipId{chip}).core(TileId{tile}).memory().bytes());
    }
    const auto stride = static_cast<size_t>(memories_[1].data() - memories_[0].data());
    for (const auto memory : memories_) forbid(std::span(memory.data(), stride).subspan(tile_bytes + slack_bytes));
  }

  /// Kernels may read the slack after a memory, so it cannot be forbidden. Nothing may write it.
  void fill_slack(std::byte value) {
    filling_ = value;
    for (const auto memory : memories_) std::fill_n(memory.data() + tile_bytes, slack_bytes, value);
  }
  void check_slack() const {
    for (const auto memory : memories_) {
      require(std::count(memory.data() + tile_bytes, memory.data() + tile_bytes + slack_bytes, filling_) == slack_bytes,
              "nothing writes past a tile's memory");
    }
  }

  /// Forbids the memory of all but the first tiles of the first chips.
  void allow_only(uint32_t chips, uint32_t tiles) const {
    for (size_t index = 0; index < memories_.size(); ++index)
      (index / tile_count < chips && index % tile_count < tiles ? allow : forbid)(memories_[index]);
  }

 private:
  static constexpr int64_t slack_bytes = sim::TileMemory::slack_bytes;

  std::vector<std::span<std::byte>> memories_;
  std::byte filling_{};
};

/// Just enough of an assembler for seeds.
struct Code {
  std::string bytes;

  Code& word(uint32_t value) {
    bytes += raw(value);
    return *this;
  }
  Code& set(uint32_t reg, uint32_t value) {
    return word(((value + 0x800) & 0xfffff000) | reg << 7 | 0x37).word(value << 20 | reg << 15 | reg << 7 | 0x13);
  }
  /// An instruction of the extension, on x5, x6 and x7.
  Code& issue(uint32_t opcode, auto function, isa::Zone zone = isa::Zone::chip) {
    return word(7U << 27 | static_cast<uint32_t>(zone) << 25 | 6 << 20 | 5 << 15 |
                static_cast<uint32_t>(function) << 12 | opcode);
  }
  Code& operands(uint32_t first, uint32_t second, uint32_t third) { return set(5, first).set(6, second).set(7, third); }
  Code& call(isa::SystemCall number) { return set(17, static_cast<uint32_t>(number)).word(0x73); }
};

}  // namespace ipusim::fuzz
