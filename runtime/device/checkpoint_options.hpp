#pragma once

/// @file
/// The options with which a run saves or restores a checkpoint.

#include <functional>
#include <string>

#include "spec/units.hpp"

namespace ipusim {

/// What a run does with checkpoints; docs/checkpoints.md is the manual.
struct CheckpointOptions {
  /// If this names a file, the run is saved there at its first sync from the cycle `at`, and then goes on.
  std::string save;
  Cycles at;
  /// If this names a file, the run goes on from there.
  std::string restore;
  /// It is called once the file has been written, which does not happen if the run has no such sync.
  std::function<void()> on_saved;
};

}  // namespace ipusim
