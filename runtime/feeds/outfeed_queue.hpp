#pragma once

/// @file
/// The host's end of a queue that collects results from the device. compiler/ops/feeds.hpp has the device's end.

#include "runtime/engine.hpp"
#include "runtime/feeds/feed.hpp"

namespace ipusim {

/// Which rows an OutfeedQueue keeps.
enum class OutfeedMode {
  all,   ///< Keeps every row until it is dequeued.
  last,  ///< Keeps the newest.
};

/// Collects what a loop on the device enqueues. A row is one enqueue of every replica. Any thread may dequeue, also
/// during a run.
/// Once it is connected, using it in a forked child is an InputError.
class OutfeedQueue {
 public:
  /// How a queue collects its rows.
  struct Options {
    /// The number of replicas that enqueue. It must be that of the executable.
    uint32_t replication_factor = 1;
    OutfeedMode mode = OutfeedMode::all;
    /// When this many rows are waiting, the run stalls until they are dequeued. Zero means no bound.
    size_t bound = 0;
  };

  OutfeedQueue(std::string name, Options options);
  explicit OutfeedQueue(std::string name) : OutfeedQueue(std::move(name), Options{}) {}

  [[nodiscard]] const std::string& name() const { return *name_; }
  [[nodiscard]] uint32_t replication_factor() const { return options_.replication_factor; }

  /// Connects the queue's streams to an engine. Throws InputError unless the executable has this queue, with its
  /// replicas and any types that it had before.
  void connect(Engine& engine);

  /// Takes the rows that are waiting. In mode `all`, each member is [n, shape...] for the n rows since the last call,
  /// which may be none. In mode `last` it has its own shape, and there must be a row. With R > 1 replicas, an axis of R
  /// comes before the shape. Throws InputError before the queue is connected.
  Feed<HostTensor> dequeue();

 private:
  struct State;
  class Sink;

  /// Devices know the name as taken while this lives.
  std::shared_ptr<const std::string> name_;
  Options options_;
  std::shared_ptr<State> state_;
};

}  // namespace ipusim
