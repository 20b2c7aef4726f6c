#pragma once

// Sync groups, as the table that SYNC_TABLE points to holds them.

#include <span>
#include <vector>

#include "spec/host_memory.hpp"
#include "spec/machine/chip_set.hpp"

namespace ipusim {

static_assert(8 * sizeof(SyncGroupBits) == max_chips);

inline std::vector<SyncGroupBits> sync_table(std::span<const ChipSet> groups) {
  std::vector<SyncGroupBits> table(groups.size());
  for (size_t row = 0; row < groups.size(); ++row) {
    for (size_t chip = 0; chip < max_chips; ++chip)
      table[row].words[chip / 64] |= uint64_t{groups[row][chip]} << chip % 64;
  }
  return table;
}

inline ChipSet chips_of(const SyncGroupBits& row) {
  ChipSet chips;
  for (size_t word = 0; word < std::size(row.words); ++word) chips |= ChipSet(row.words[word]) << 64 * word;
  return chips;
}

}  // namespace ipusim
