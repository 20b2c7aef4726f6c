#pragma once

#include <filesystem>

#include "tools/sweep/sweep.hpp"

namespace ipusim::sweep {

/// What the command line says. Each part that is not empty takes the place of the file's.
struct Overrides {
  std::string model;
  std::string config;
  /// Each is KEY=VALUE.
  std::vector<std::string> settings;
  /// For a sweep that names no machine.
  std::string default_config = "mk2";
  bool timing_only = false;
};

/// Throws InputError with the file, line and column of the first mistake. Machines and models are checked too.
Sweep read_sweep(const std::filesystem::path& path, const Overrides& overrides);

}  // namespace ipusim::sweep
