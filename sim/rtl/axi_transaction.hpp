#pragma once

/// @file
/// The format in which the bus traffic of an RTL design on AXI is recorded and replayed.

#include "sim/blocks/memory.hpp"
#include "sim/rtl/recording.hpp"

namespace ipusim::rtl {

/// One line of the recording of a design on AXI: some idle clocks, then some accesses, and all that the design did.
struct AxiTransaction {
  /// Accesses that own their data.
  struct Accesses {
    /// Each row has an address, a number of bytes, and 1 for a write.
    Table places;
    /// The bytes of each, one after another.
    std::vector<std::byte> bytes;

    /// Appends a copy of an access and its data.
    void add(const blocks::Access& access);
    /// Returns the accesses, whose data points into `bytes`.
    std::vector<blocks::Access> views();
  };

  /// Whether the design was reset before this transaction.
  bool follows_reset = false;
  int64_t idle_clocks = 0;
  Accesses accesses;
  /// The clock cycles that the accesses took.
  int64_t clocks = 0;
  /// Whether the design failed, so that the reads have no data.
  bool has_failed = false;
  /// What the design did in its tile's memory.
  Accesses mastered;
  /// The clocks, counted from the first idle one, after which its interrupt had changed.
  Table interrupt_changes;

  /// Appends this transaction, which happened at `cycle`, to a recording.
  void write(Recorder& recorder, Cycles cycle) const;
  /// Reads the next transaction of a recording into this object, or returns false at the end. Throws InputError.
  bool read(Recording& recording, Cycles& cycle);
};

}  // namespace ipusim::rtl
