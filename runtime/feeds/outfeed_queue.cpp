#include "runtime/feeds/outfeed_queue.hpp"

#include <algorithm>
#include <condition_variable>

#include "runtime/feeds/queue_streams.hpp"

namespace ipusim {

struct OutfeedQueue::State {
  /// One member's items from one replica.
  using Lane = std::deque<std::vector<std::byte>>;

  Options options;
  QueueMutex mutex;
  std::condition_variable_any dequeued;
  std::vector<StreamInfo> streams;
  /// By member, then replica.
  std::vector<std::vector<Lane>> lanes;

  /// Rows that every lane has. A member without elements is never sent.
  [[nodiscard]] size_t rows() const {
    std::optional<size_t> least;
    for (size_t member = 0; member < lanes.size(); ++member) {
      if (streams[member].type.elements() == 0) continue;
      for (const Lane& lane : lanes[member]) least = std::min(least.value_or(lane.size()), lane.size());
    }
    return least.value_or(0);
  }

  void drop(size_t count) {
    for (auto& member : lanes) {
      for (Lane& lane : member)
        lane.erase(lane.begin(), lane.begin() + static_cast<ptrdiff_t>(std::min(count, lane.size())));
    }
  }
};

class OutfeedQueue::Sink : public StreamSink {
 public:
  Sink(std::shared_ptr<State> state, size_t member, uint32_t replica)
      : state_(std::move(state)), lane_(state_->lanes[member][replica]) {}

  void put(std::span<const std::byte> item, const std::stop_token& stop) override {
    State& state = *state_;
    std::unique_lock lock(state.mutex);
    const bool keeps_all = state.options.mode == OutfeedMode::all;
    // Only whole rows count, or one lane could block while another has yet to complete them. A stop keeps the item too.
    if (keeps_all && state.options.bound > 0)
      state.dequeued.wait(lock, stop, [&] { return state.rows() < state.options.bound; });
    lane_.emplace_back(item.begin(), item.end());
    if (!keeps_all && state.rows() > 1) state.drop(1);
  }

  /// A row that a stopped run left unfinished would put the lanes out of step for good.
  void end_run() override {
    const std::lock_guard lock(state_->mutex);
    lane_.resize(std::min(lane_.size(), state_->rows()));
  }

 private:
  std::shared_ptr<State> state_;
  State::Lane& lane_;
};

OutfeedQueue::OutfeedQueue(std::string name, Options options)
    : name_(queue_name(std::move(name), options.replication_factor)),
      options_(options),
      state_(std::make_shared<State>()) {
  state_->options = options;
}

void OutfeedQueue::connect(Engine& engine) {
  state_->mutex.tie_to_this_process();
  const std::vector<StreamInfo> streams = queue_streams(engine.executable(), *name_, true, options_.replication_factor);
  {
    const std::lock_guard lock(state_->mutex);
    if (state_->streams.empty()) {
      state_->streams = streams;
      state_->lanes.resize(streams.size(), std::vector<State::Lane>(options_.replication_factor));
    }
    if (!std::ranges::equal(streams, state_->streams,
                            [](const auto& a, const auto& b) { return a.name == b.name && a.type == b.type; })) {
      throw InputError("outfeed queue '{}' already carries other members or types", *name_);
    }
  }
  for (size_t member = 0; member < streams.size(); ++member) {
    for (uint32_t replica = 0; replica < options_.replication_factor; ++replica) {
      engine.connect(streams[member].name, replica, std::make_shared<Sink>(state_, member, replica));
    }
  }
  engine.use_queue_name(name_);
}

Feed<HostTensor> OutfeedQueue::dequeue() {
  const std::lock_guard lock(state_->mutex);
  if (state_->streams.empty()) throw InputError("outfeed queue '{}' is not connected to an engine", *name_);
  const size_t rows = state_->rows();
  if (options_.mode == OutfeedMode::last && rows == 0) throw InputError("outfeed queue '{}' is empty", *name_);

  Feed<HostTensor> result;
  for (size_t member = 0; member < state_->streams.size(); ++member) {
    const StreamInfo& stream = state_->streams[member];
    TensorType type = stream.device_type();
    if (options_.replication_factor > 1) type.shape.insert(type.shape.begin(), options_.replication_factor);
    if (options_.mode == OutfeedMode::all) type.shape.insert(type.shape.begin(), static_cast<int64_t>(rows));
    std::vector<std::byte> bytes;
    bytes.reserve(type.bytes());
    for (size_t row = 0; row < rows && type.elements() > 0; ++row) {
      for (const State::Lane& lane : state_->lanes[member])
        bytes.insert(bytes.end(), lane[row].begin(), lane[row].end());
    }
    result.suffixes.push_back(stream.name.substr(name_->size()));
    result.members.emplace_back(type, Blob::owning(std::move(bytes)));
  }
  state_->drop(rows);
  state_->dequeued.notify_all();
  return result;
}

}  // namespace ipusim
