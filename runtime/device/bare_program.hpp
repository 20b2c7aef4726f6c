#pragma once

#include <functional>

#include "runtime/device/checkpoint_options.hpp"
#include "runtime/device/device.hpp"
#include "runtime/tensor/tensor.hpp"
#include "spec/elf_file.hpp"

namespace ipusim {

struct BareRun {
  uint32_t tiles = 1;
  /// Zero is no limit.
  Cycles limit;
  /// Gets what tiles write to files 1 and 2, in each tile's order.
  std::function<void(TileId, int file, std::string_view text)> output;
  /// Called now and then while the tiles run.
  std::function<void(const RunCounters&)> progress;
  /// A restored run first gives `output` all that the tiles had written.
  CheckpointOptions checkpoints;
};

struct BareResult {
  std::vector<int> exit_codes;
  RunCounters counters;
  /// From the start to the last exit, loading apart.
  double wall_seconds = 0;
};

/// Clears the device and runs an ELF program in the supervisor of chip 0's first tiles, until all have exited.
/// Host syncs are released at once. Throws InputError if it does not fit, and ApplicationError if it faults.
BareResult run_bare_program(Device& device, const ElfFile& program, const BareRun& run);

}  // namespace ipusim
