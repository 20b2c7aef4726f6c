#pragma once

#include <array>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "spec/machine/axi_rules.hpp"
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
    /// The socket at which another simulator serves the design, in place of a plug-in.
    std::string bridge;
  };

  /// A clock has so many rising edges in so many cycles of the chip.
  struct Ratio {
    int64_t clocks = 1, cycles = 1;
  };

  /// A design with an AXI4 or AXI4-Lite subordinate port. Without a plug-in or a bridge there is none.
  struct Attachment {
    std::string plugin, prefix, clock = "aclk", reset = "aresetn";
    int64_t reset_active = low;
    int64_t run_on = 1000;
    std::string bridge;
    /// The prefix of a peripheral's manager port, and the name of its interrupt. An empty one is looked for.
    std::string manager, interrupt;
    /// The most beats in a burst, and the most transactions in flight.
    int64_t burst = 256, in_flight = 8;
    /// These three are by the names of inputs. The resets are those besides `reset`, with the Level that is active.
    std::map<std::string, Ratio> clocks;
    std::map<std::string, int64_t> resets;
    std::map<std::string, uint64_t> tie;
    std::set<AxiRule> warn, waive;

    [[nodiscard]] bool exists() const { return !plugin.empty() || !bridge.empty(); }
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
  /// These have rows in `replaceable_blocks` too. Members are added last, since programs may list them in order.
  Block vector, core;
  /// The seconds of wall time for which another simulator may stay silent.
  int64_t bridge_timeout = 60;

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
    ReplaceableBlock{"sync", &RtlSetup::sync}, ReplaceableBlock{"exchange", &RtlSetup::exchange},
    ReplaceableBlock{"amp", &RtlSetup::amp},   ReplaceableBlock{"vector", &RtlSetup::vector},
    ReplaceableBlock{"core", &RtlSetup::core},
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
  return peripheral.exists() || streaming_memory.exists();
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
