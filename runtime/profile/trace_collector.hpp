#pragma once

#include "runtime/engine.hpp"
#include "runtime/profile/profiler.hpp"

namespace ipusim {

/// Brings a run's traces to a profiler. If the chips are divided between ranks, that is rank 0's.
class TraceCollector {
 public:
  TraceCollector(Profiler& profiler, const Device& device) : profiler_(profiler), job_(device.job()) {}

  /// Has a run with these options give it the traces, with their activity.
  void attach(RunOptions& options) {
    options.trace = [this](ChipId chip, std::span<const TraceRecord> records) { add(chip, records); };
    options.traces_activity = true;
  }
  /// For RunOptions::trace.
  void add(ChipId chip, std::span<const TraceRecord> records);
  /// After the run, on every rank. Whether this rank's profiler now has all.
  bool finish();

 private:
  Profiler& profiler_;
  Job* job_;
  std::string packed_;
};

}  // namespace ipusim
