#pragma once

#include "runtime/engine.hpp"
#include "runtime/feeds/feed.hpp"

namespace ipusim {

enum class OutfeedMode {
  all,   ///< Keeps every row until it is dequeued.
  last,  ///< Keeps the newest.
};

/// Collects what a loop on the device enqueues. A row is one enqueue of every replica. Any thread may dequeue, also
/// during a run.
/// Once it is connected, using it in a forked child is an InputError.
class OutfeedQueue {
 public:
  struct Options {
    uint32_t replication_factor = 1;
    OutfeedMode mode = OutfeedMode::all;
    /// With so many rows waiting, the run stalls until they are dequeued. Zero is no bound.
    size_t bound = 0;
  };

  OutfeedQueue(std::string name, Options options);
  explicit OutfeedQueue(std::string name) : OutfeedQueue(std::move(name), Options{}) {}

  [[nodiscard]] const std::string& name() const { return *name_; }
  [[nodiscard]] uint32_t replication_factor() const { return options_.replication_factor; }

  /// Throws InputError unless the executable has this queue, with its replicas and any types that it had before.
  void connect(Engine& engine);

  /// In mode `all`, each member is [n, shape...] for the n rows since the last call, which may be none. In mode `last`
  /// it has its own shape, and there must be a row. With R > 1 replicas, an axis of R comes before the shape.
  /// Throws InputError before the queue is connected.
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
