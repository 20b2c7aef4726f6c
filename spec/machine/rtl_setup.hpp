#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "spec/units.hpp"

namespace ipusim {

/// Which blocks are RTL: the `rtl` section of a machine. docs/rtl.md gives each key's meaning.
struct RtlSetup {
  enum Mode { none, lockstep, replace };
  enum Comparison { all, data };
  enum Level { low, high };

  struct Block {
    int64_t mode = none;
    /// Empty for the shipped design.
    std::string plugin;
  };

  /// A design with an AXI4-Lite subordinate port. Without a plug-in there is none.
  struct Attachment {
    std::string plugin, prefix, clock = "aclk", reset = "aresetn";
    int64_t reset_active = low;
    int64_t run_on = 1000;
  };

  Block sync, exchange, amp;
  Attachment peripheral, streaming_memory;
  /// The per-tile blocks are in the `listed_tiles`, and in so many first tiles of each chip.
  int64_t first_tiles = 1;
  std::vector<TilePlace> listed_tiles;
  int64_t compare = all;
  int64_t timeout = 1'000'000;
  /// Folders.
  std::string waves, record;
  /// The cycles, both included, whose transactions go into the waves.
  std::array<int64_t, 2> window = {0, int64_t{1} << 60};

  [[nodiscard]] bool any() const {
    return sync.mode != none || exchange.mode != none || amp.mode != none || !peripheral.plugin.empty() ||
           !streaming_memory.plugin.empty();
  }
};

/// What all instances of one block have done since the device's power-on.
struct RtlCounts {
  int64_t clock_cycles = 0;
  int64_t transactions = 0;
  int64_t mismatches = 0;
};

}  // namespace ipusim
