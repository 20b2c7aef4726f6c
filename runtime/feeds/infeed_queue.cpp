#include "runtime/feeds/infeed_queue.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "runtime/feeds/queue_streams.hpp"
#include "support/bytes.hpp"

namespace ipusim {

struct InfeedQueue::State {
  /// One member's items for one replica, from the oldest that the device has not read.
  struct Lane {
    std::deque<HostTensor> items;
    size_t handed_out = 0;
  };

  QueueMutex mutex;
  Feed<StreamInfo> streams;
  Iterator iterator;
  /// By replica, then member.
  std::vector<std::vector<Lane>> lanes;
  uint64_t taken = 0;

  /// Deals an element to its replica. An element that is refused changes nothing.
  void deal(const Feed<HostTensor>& element) {
    if (element.suffixes != streams.suffixes) {
      throw InputError("element {} has the members ({}), and the first had ({})", taken,
                       fmt::join(element.suffixes, ", "), fmt::join(streams.suffixes, ", "));
    }
    std::vector<HostTensor> items;
    for (size_t i = 0; i < element.members.size(); ++i) {
      items.push_back(element[i].narrowed_to(streams[i].type, fmt::format("element {}{}", taken, streams.suffixes[i])));
    }
    std::vector<Lane>& replica = lanes[taken++ % lanes.size()];
    for (size_t i = 0; i < items.size(); ++i) {
      if (!items[i].bytes().empty()) replica[i].items.push_back(std::move(items[i]));
    }
  }

  /// False at the end, after which the iterator is not called again.
  bool pull() {
    const auto element = iterator ? iterator() : std::nullopt;
    if (element) {
      deal(*element);
    } else {
      iterator = nullptr;
    }
    return element.has_value();
  }
};

class InfeedQueue::Source : public StreamSource {
 public:
  Source(std::shared_ptr<State> state, uint32_t replica, size_t member)
      : state_(std::move(state)), replica_(replica), lane_(state_->lanes[replica][member]) {}

  bool prefetch(std::span<std::byte> item) override {
    const std::lock_guard lock(state_->mutex);
    // No replica gets an element until all have one, so that a failure cannot put them out of step.
    while (lane_.items.size() - lane_.handed_out <= (replica_ < state_->taken % state_->lanes.size() ? 1 : 0)) {
      if (!state_->pull()) return false;
    }
    copy_bytes(lane_.items[lane_.handed_out++].bytes(), item);
    return true;
  }
  bool fetch(std::span<std::byte> item, const std::stop_token& /*stop*/) override { return prefetch(item); }
  void complete() override {
    const std::lock_guard lock(state_->mutex);
    if (lane_.handed_out == 0) throw InputError("two engines are running with this queue at once");
    lane_.items.pop_front();
    --lane_.handed_out;
  }
  void invalidate() override {
    const std::lock_guard lock(state_->mutex);
    lane_.handed_out = 0;
  }

 private:
  std::shared_ptr<State> state_;
  uint32_t replica_;
  State::Lane& lane_;
};

InfeedQueue::InfeedQueue(Dataset dataset, std::string name, Options options)
    : name_(queue_name(std::move(name), options.replication_factor)),
      dataset_(std::move(dataset)),
      options_(options),
      state_(std::make_shared<State>()) {
  state_->iterator = dataset_();
  const auto first = state_->iterator();
  if (!first || first->members.empty()) throw InputError("the data set of infeed queue '{}' is empty", *name_);
  streams_.suffixes = first->suffixes;
  for (size_t i = 0; i < first->members.size(); ++i) {
    streams_.members.push_back({.name = *name_ + first->suffixes[i],
                                .type = (*first)[i].type(),
                                .depth = options.prefetch_depth,
                                .queue = *name_});
  }
  state_->streams = streams_;
  state_->lanes.resize(options.replication_factor, std::vector<State::Lane>(streams_.members.size()));
  state_->deal(*first);
}

void InfeedQueue::connect(Engine& engine) {
  state_->mutex.tie_to_this_process();
  const std::vector<StreamInfo> compiled =
      queue_streams(engine.executable(), *name_, false, options_.replication_factor);
  const auto same = [](const StreamInfo& a, const StreamInfo& b) {
    return a.name == b.name && a.device_type() == b.device_type();
  };
  if (!std::ranges::equal(compiled, streams_.members, same)) {
    throw InputError("the elements of infeed queue '{}' have other members or types than the program was compiled for",
                     *name_);
  }
  for (uint32_t replica = 0; replica < options_.replication_factor; ++replica) {
    for (size_t i = 0; i < compiled.size(); ++i)
      engine.connect(compiled[i].name, replica, std::make_shared<Source>(state_, replica, i));
  }
  engine.use_queue_name(name_);
}

void InfeedQueue::initialize() {
  Iterator iterator = dataset_();
  const std::lock_guard lock(state_->mutex);
  for (const auto& replica : state_->lanes) {
    if (std::ranges::any_of(replica, &State::Lane::handed_out))
      throw InputError("infeed queue '{}' cannot start again during a run", *name_);
  }
  for (auto& replica : state_->lanes) std::ranges::fill(replica, State::Lane{});
  state_->iterator = std::move(iterator);
  state_->taken = 0;
}

InfeedQueue::Dataset dataset_of(std::vector<Feed<HostTensor>> elements, bool repeat) {
  return [all = std::make_shared<const std::vector<Feed<HostTensor>>>(std::move(elements)), repeat] {
    return [all, repeat, next = size_t{0}]() mutable {
      if (repeat && next == all->size()) next = 0;
      return next < all->size() ? std::optional((*all)[next++]) : std::nullopt;
    };
  };
}

}  // namespace ipusim
