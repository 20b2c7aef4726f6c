#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "spec/costs/energy.hpp"

namespace ipusim::report {

inline constexpr std::array phase_names = {"compute", "exchange", "sync", "host"};

/// A profile in which everything that the page and the tables rely on has been checked. docs/profiles.md says what the
/// members of its ops and steps mean.
struct ProfileFile {
  struct Op {
    std::string name;
    /// It has no value if the front end gave none, as in all profiles of the first release.
    std::optional<std::string> module;
    std::string operator_name;
  };

  struct Step {
    size_t op;
    std::string kind, op_kind;
    double runs, tiles;
    std::array<double, phase_names.size()> cycles;
    double flops, exchange_bytes, link_bytes;
    std::optional<Energy> energy;
    std::string peak;
    double peak_cycles;
  };

  std::filesystem::path path;
  /// Valid JSON, without a byte order mark.
  std::string json;

  double clock = 0, chip_tiles = 0, cycles = 0;
  std::vector<Op> ops;
  /// The steps of each chip.
  std::vector<std::vector<Step>> chips;
};

/// Reads a profile.json, or the one in a folder. Throws InputError with the place of the first mistake.
ProfileFile read_profile(const std::filesystem::path& folder_or_file);

}  // namespace ipusim::report
