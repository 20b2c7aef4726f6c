#pragma once

/// @file
/// The host's end of a queue that feeds a data set to the device. compiler/ops/feeds.hpp has the device's end.

#include "runtime/engine.hpp"
#include "runtime/feeds/feed.hpp"

namespace ipusim {

/// Feeds a data set to a loop on the device. With R replicas, replica r gets element i * R + r at its i-th dequeue.
/// The position carries over between runs and engines, of which one at a time may run with the queue.
/// Once it is connected, using it in a forked child is an InputError.
class InfeedQueue {
 public:
  /// Gives the next element, or nothing at the end. All elements have the members and types of the first.
  /// The thread of the run calls it, as early as the prefetch depth allows.
  using Iterator = std::function<std::optional<Feed<HostTensor>>()>;
  /// Starts an iteration from the first element.
  using Dataset = std::function<Iterator()>;

  /// How a queue divides and prefetches its elements.
  struct Options {
    /// The number of replicas that share the elements. It must be that of the executable.
    uint32_t replication_factor = 1;
    /// How many elements may be fetched ahead. With 0, an element is asked for only when the device waits for it, so it
    /// may depend on earlier outputs.
    uint32_t prefetch_depth = 3;
  };

  /// Creates the queue, and reads the first element to learn the types. Throws InputError if the data set is empty.
  InfeedQueue(Dataset dataset, std::string name, Options options);
  InfeedQueue(Dataset dataset, std::string name) : InfeedQueue(std::move(dataset), std::move(name), Options{}) {}

  [[nodiscard]] const std::string& name() const { return *name_; }
  [[nodiscard]] uint32_t replication_factor() const { return options_.replication_factor; }
  /// Returns the declaration of the stream that carries each member.
  [[nodiscard]] const Feed<StreamInfo>& streams() const { return streams_; }

  /// Connects the queue's streams to an engine. Throws InputError unless the executable has this queue, with its types
  /// and replicas.
  void connect(Engine& engine);
  /// Starts the data set again. Throws InputError if a run is in the middle of reading it.
  void initialize();

 private:
  struct State;
  class Source;

  /// Devices know the name as taken while this lives.
  std::shared_ptr<const std::string> name_;
  Dataset dataset_;
  Options options_;
  Feed<StreamInfo> streams_;
  std::shared_ptr<State> state_;
};

/// Returns a data set that gives these elements in order, once or, with `repeat`, for ever.
InfeedQueue::Dataset dataset_of(std::vector<Feed<HostTensor>> elements, bool repeat);

}  // namespace ipusim
