#pragma once

#include <map>

#include "runtime/engine.hpp"

namespace ipusim::python {

using Arrays = std::map<std::string, HostTensor>;

struct RunRequest {
  /// By stream: [items, sources, shape...].
  Arrays inputs;
  /// For each replica that is here, its place among the sources.
  std::vector<uint32_t> sources;
  /// A folder, or nothing.
  std::string profile;
  bool wants_times = false;
};

struct RunResult {
  /// By stream: [items, replicas, shape...], for those that are no queue's.
  Arrays outputs;
  RunCounters counters;
  /// If they were wanted, by stream: int64 [items, replicas, 3], with the members of a StreamItemTimes.
  Arrays times;
};

/// Runs the first program. Call it with the GIL, which it releases. If a signal's handler raises, it cancels the run.
/// Threads may share the engine. A profile is also written for a run that is cancelled or fails.
RunResult run(Engine& engine, const RunRequest& request, const std::function<void(std::string)>& print);

}  // namespace ipusim::python
