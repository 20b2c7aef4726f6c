#pragma once

#include <map>

#include "runtime/engine.hpp"

namespace ipusim::python {

using Arrays = std::map<std::string, HostTensor>;

/// It is given each item of an output, and the item's replica, while the run goes on.
using Listener = std::function<void(HostTensor item, uint32_t replica)>;

/// It gives a replica's next item of an input, when the device is waiting for that.
using Supplier = std::function<HostTensor(uint32_t replica)>;

struct RunRequest {
  /// By stream: [items, sources, shape...].
  Arrays inputs;
  /// For each replica that is here, its place among the sources.
  std::vector<uint32_t> sources;
  /// A folder, or nothing.
  std::string profile;
  bool wants_times = false;
  /// By default it is the first.
  std::string program;
  /// By stream.
  std::map<std::string, Listener> listeners;
  /// What the profile calls the run.
  std::string name = "Python";
  CheckpointOptions checkpoints;
  /// By stream, in place of `inputs`.
  std::map<std::string, Supplier> suppliers;
};

struct RunResult {
  /// By stream: [items, replicas, shape...], for those that are no queue's.
  Arrays outputs;
  RunCounters counters;
  /// If they were wanted, by stream: int64 [items, replicas, 3], with the members of a StreamItemTimes.
  Arrays times;
};

/// Begins a run on another thread.
using Start = std::function<std::future<RunCounters>(RunOptions)>;

/// Waits for a run, and writes its profile if `profile` names a folder. Call it without the GIL. If a signal's handler
/// raises, it cancels the run.
RunCounters run_watched(Engine& engine, RunOptions options, const std::string& profile, const std::string& name,
                        const Start& start);

/// Runs a program. Call it with the GIL, which it releases. If a signal's handler raises, it cancels the run.
/// Threads may share the engine. A profile is also written for a run that is cancelled or fails.
RunResult run(Engine& engine, const RunRequest& request, const std::function<void(std::string)>& print);

}  // namespace ipusim::python
