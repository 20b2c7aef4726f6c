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
    /// The path of its plug-in, or empty for the shipped design.
    std::string plugin;
  };

  /// A design with an AXI4-Lite subordinate port. Without a plug-in there is none.
  struct Attachment {
    std::string plugin, prefix, clock = "aclk", reset = "aresetn";
    int64_t reset_active = low;
    int64_t run_on = 1000;
  };

  /// Each has a row in `replaceable_blocks`.
  Block sync, exchange, amp;
  Attachment peripheral, streaming_memory;
  /// The per-tile blocks are in the `listed_tiles`, and in so many first tiles of each chip.
  int64_t first_tiles = 1;
  std::vector<TilePlace> listed_tiles;
  int64_t compare = all;
  int64_t timeout = 1'000'000;
  /// The folders for waveforms and for recordings. Nothing is written to one that is empty.
  std::string waves, record;
  /// The cycles, both included, whose transactions go into the waves.
  std::array<int64_t, 2> window = {0, int64_t{1} << 60};

  /// Whether anything at all is RTL.
  [[nodiscard]] bool any() const;
};

struct ReplaceableBlock {
  /// Its key in the `rtl` section, which is also its name in reports and recordings.
  std::string_view name;
  RtlSetup::Block RtlSetup::*setup;
};

/// The one list of the blocks that RTL can replace. Their keys and instances follow from it.
inline constexpr std::array replaceable_blocks = {
    ReplaceableBlock{"sync", &RtlSetup::sync},
    ReplaceableBlock{"exchange", &RtlSetup::exchange},
    ReplaceableBlock{"amp", &RtlSetup::amp},
};

/// The place of a block in that list, or the list's size if it is not there.
constexpr size_t block_number(std::string_view name) {
  size_t number = 0;
  while (number < replaceable_blocks.size() && replaceable_blocks[number].name != name) ++number;
  return number;
}

inline bool RtlSetup::any() const {
  for (const ReplaceableBlock& block : replaceable_blocks) {
    if ((this->*block.setup).mode != none) return true;
  }
  return !peripheral.plugin.empty() || !streaming_memory.plugin.empty();
}

/// What all instances of one block have done since the device's power-on.
struct RtlCounts {
  int64_t clock_cycles = 0;
  int64_t transactions = 0;
  int64_t mismatches = 0;
  /// Requests of a form that the design does not know, which the model answered. They are not among `transactions`.
  int64_t left_to_model = 0;
};

}  // namespace ipusim
