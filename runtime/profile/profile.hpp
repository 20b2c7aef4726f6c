#pragma once

#include <array>
#include <filesystem>

#include "runtime/executable/executable.hpp"
#include "runtime/profile/power_history.hpp"
#include "spec/counters.hpp"

namespace ipusim {

/// Where one run's cycles, work, bytes and memory went; docs/profiles.md is the manual.
struct Profile {
  enum class Phase : uint8_t { compute, exchange, sync, host };

  struct Step {
    StepInfo info;
    /// Of its commands, on all tiles.
    int64_t executions = 0;
    /// By Phase. Over a chip's steps they add up to the run's total.
    std::array<int64_t, 4> cycles{};
    /// Over all the chips' steps it adds up to the run's, if the profile `has_activity`.
    Activity activity;

    [[nodiscard]] int64_t runs() const { return info.commands == 0 ? 0 : executions / info.commands; }
  };

  struct Interval {
    int64_t start;
    int64_t cycles;
    Phase phase;
    uint32_t step;
  };

  struct Tile {
    int64_t compute = 0;
    int64_t exchange = 0;
    int64_t received_bytes = 0;
    int64_t code_bytes = 0;
    std::vector<MemoryLevel> memory;
  };

  struct Chip {
    std::vector<Step> steps;
    /// Along its compute tiles' critical path. A longer run has only its start here.
    std::vector<Interval> timeline;
    bool timeline_complete = true;
    std::vector<Tile> tiles;
    PowerHistory power;
  };
  static constexpr size_t max_intervals = 100'000;

  Machine machine;
  RunCounters counters;
  std::vector<std::string> labels;
  std::vector<Chip> chips;
  /// One for each label.
  std::vector<Origin> origins;
  /// Whether the run had RunOptions::traces_activity. Without that, only its total energy is known.
  bool has_activity = false;
};

/// Writes profile.json and, for Perfetto, trace.json, into a folder that exists. Throws InputError.
void save_profile(const Profile& profile, const std::string& name, const std::filesystem::path& folder);

}  // namespace ipusim
