#pragma once

/// @file
/// Turns the trace of a run into a profile.

#include <optional>
#include <unordered_map>

#include "runtime/profile/profile.hpp"
#include "spec/costs/energy.hpp"
#include "spec/trace.hpp"

namespace ipusim {

/// Makes a Profile of one run from the chips' traces: give `add` to RunOptions::trace, and for the energy of each step,
/// set RunOptions::traces_activity.
class Profiler {
 public:
  /// Prepares to profile a run of `executable`, which must outlive the profiler. Throws InputError if the executable
  /// has no map of its steps.
  Profiler(const Executable& executable, const Machine& machine);

  /// Takes the next records of a chip's trace, as RunOptions::trace receives them.
  void add(ChipId chip, std::span<const TraceRecord> records);
  /// Returns the profile. Call it once, with the counters that the run returned.
  Profile finish(const RunCounters& counters);
  /// Replaces `finish` for a run that was cancelled or failed, and returns the profile as far as the trace goes. Its
  /// counters have only the cycles and the activity.
  Profile finish_early();

 private:
  /// A vertex of a tile, since that tile's last exchange.
  struct Stretch {
    Cycles end;
    uint32_t step;
  };

  /// A time in which a step spends energy.
  struct Span {
    Cycles begin;
    Cycles end;
    uint32_t step;
  };

  struct TileState {
    /// The mark that most likely comes next.
    size_t next_mark = 0;
    /// A command of a shared layer has a mark for each call, and the calls take turns. For the first of such marks,
    /// this has the call that comes next.
    std::unordered_map<size_t, uint32_t> calls;
    const CommandMark* latest = nullptr;
    std::vector<Stretch> stretches;

    /// Moves on to the command at this word of the image, and returns its mark. Returns null if it has none.
    const CommandMark* follow(std::span<const CommandMark> marks, uint32_t word);
  };

  struct ChipState {
    /// How far the timeline has got. It starts at the run's first release.
    std::optional<Cycles> now;
    Cycles sync_end;
    /// The vertex that ends last, of those so far.
    Stretch last_vertex{};
    /// The latest exchange, and the one that the compute tiles were last released into.
    uint32_t latest_exchange = 0;
    uint32_t exchange = 0;
    bool with_host = false;
    std::vector<TileState> tiles;

    /// The vertex that the next records of activity belong to. It has no value if that vertex is of no step.
    std::optional<Span> vertex;
    /// From the latest release to the end of the last tile's exchange.
    Span exchanging{};
    /// What vertices have been given of the activity that the chip has yet to report.
    Activity of_vertices;
  };

  void add(uint32_t chip, const TraceRecord& record);
  void add_command(uint32_t chip, const TraceRecord& record);
  void arrive(uint32_t chip, const TraceRecord& record);
  void spend(uint32_t chip, Cycles until, Profile::Phase phase, uint32_t step);
  void add_activity(uint32_t chip, const TraceRecord& record);
  /// Gives each step the idle time of its cycles.
  void add_idle_time();

  const Executable& executable_;
  EnergyModel energy_;
  /// By image.
  std::vector<std::vector<CommandMark>> marks_;
  std::vector<ChipState> states_;
  Cycles start_;
  /// The end of the latest record.
  Cycles end_;
  Profile profile_;
};

}  // namespace ipusim
