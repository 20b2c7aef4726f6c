#pragma once

/// @file
/// The profile of a run, and the files in which it is saved.

#include <array>
#include <filesystem>

#include "runtime/executable/executable.hpp"
#include "runtime/profile/power_history.hpp"
#include "spec/counters.hpp"

namespace ipusim {

/// Where one run's cycles, work, bytes and memory went; docs/profiles.md is the manual.
struct Profile {
  /// What a chip spends a cycle on: computing, exchanging data, synchronising, or waiting for the host.
  enum class Phase : uint8_t { compute, exchange, sync, host };

  /// The totals of one step of the program on one chip.
  struct Step {
    StepInfo info;
    /// How many times the step's commands were executed, summed over all tiles.
    int64_t executions = 0;
    /// The step's cycles, indexed by Phase. Over a chip's steps they add up to the run's total.
    std::array<int64_t, 4> cycles{};
    /// The work that the step did. Over all the chips' steps it adds up to the run's, if the profile `has_activity`.
    Activity activity;

    /// Returns how many times the step ran.
    [[nodiscard]] int64_t runs() const { return info.commands == 0 ? 0 : executions / info.commands; }
  };

  /// A span of a chip's timeline, in cycles, that was spent in one phase of one step.
  struct Interval {
    int64_t start;
    int64_t cycles;
    Phase phase;
    uint32_t step;
  };

  /// One tile's cycles of compute and exchange, its traffic and its use of memory.
  struct Tile {
    int64_t compute = 0;
    int64_t exchange = 0;
    int64_t received_bytes = 0;
    int64_t code_bytes = 0;
    std::vector<MemoryLevel> memory;
  };

  /// The part of the profile that is about one chip.
  struct Chip {
    std::vector<Step> steps;
    /// The intervals along the critical path of the chip's compute tiles. Only the first `max_intervals` are kept.
    std::vector<Interval> timeline;
    /// Whether the timeline covers the whole run.
    bool timeline_complete = true;
    std::vector<Tile> tiles;
    PowerHistory power;
  };
  static constexpr size_t max_intervals = 100'000;

  Machine machine;
  RunCounters counters;
  std::vector<std::string> labels;
  std::vector<Chip> chips;
  /// For each label, where its operation comes from in the user's model.
  std::vector<Origin> origins;
  /// Whether the run had RunOptions::traces_activity. Without that, only its total energy is known.
  bool has_activity = false;
};

/// Writes profile.json and, for Perfetto, trace.json, into a folder that exists. Throws InputError.
void save_profile(const Profile& profile, const std::string& name, const std::filesystem::path& folder);

}  // namespace ipusim
