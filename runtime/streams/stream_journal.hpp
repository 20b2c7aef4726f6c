#pragma once

#include "spec/host_memory.hpp"
#include "support/archive.hpp"

namespace ipusim {

/// The stream items that a run has moved so far, in the order in which the host dealt with them. A restored run goes
/// through them again, so that its sources and sinks see the whole run.
struct StreamJournal {
  struct Item {
    uint64_t ring = 0;
    /// Of an input, to find out whether a restored run is given the same.
    uint64_t checksum = 0;
    /// Of an output.
    std::vector<std::byte> bytes;
    StreamItemTimes times{};

    void archive(Archive& archive) { archive(ring, checksum, bytes, times.begin, times.end, times.at_tiles); }
  };

  bool has_times = true;
  std::vector<Item> items;

  void archive(Archive& archive) { archive(has_times, items); }
};

}  // namespace ipusim
