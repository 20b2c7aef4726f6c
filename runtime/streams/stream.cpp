#include "runtime/streams/stream.hpp"

#include <algorithm>

#include "support/bytes.hpp"
#include "support/error.hpp"

namespace ipusim {
namespace {

template <typename Byte>
std::span<Byte> ring_slot(std::span<Byte> buffer, size_t item_bytes, uint64_t position) {
  if (buffer.empty() || buffer.size() % item_bytes != 0) {
    throw InputError("the buffer's {} bytes are no whole number of items of {} bytes", buffer.size(), item_bytes);
  }
  return buffer.subspan(position % (buffer.size() / item_bytes) * item_bytes, item_bytes);
}

class RingSource : public StreamSource {
 public:
  explicit RingSource(std::span<const std::byte> buffer) : buffer_(buffer) {}

  bool prefetch(std::span<std::byte> item) override {
    copy_bytes(ring_slot(buffer_, item.size(), handed_out_), item);
    ++handed_out_;
    return true;
  }
  bool fetch(std::span<std::byte> item, const std::stop_token& /*stop*/) override { return prefetch(item); }
  void complete() override { ++completed_; }
  void invalidate() override { handed_out_ = completed_; }

 private:
  std::span<const std::byte> buffer_;
  uint64_t handed_out_ = 0;
  uint64_t completed_ = 0;
};

class CallbackSource : public RetainingSource {
 public:
  CallbackSource(std::function<bool(std::span<std::byte>)> callback, bool ahead)
      : callback_(std::move(callback)), ahead_(ahead) {}

 private:
  bool produce(std::span<std::byte> item, const std::stop_token* stop) override {
    return (ahead_ || stop != nullptr) && callback_(item);
  }

  std::function<bool(std::span<std::byte>)> callback_;
  bool ahead_;
};

class CallbackSink : public StreamSink {
 public:
  explicit CallbackSink(std::function<void(std::span<const std::byte>)> callback) : callback_(std::move(callback)) {}

  void put(std::span<const std::byte> item, const std::stop_token& /*stop*/) override { callback_(item); }

 private:
  std::function<void(std::span<const std::byte>)> callback_;
};

/// The items of one source that some reader has yet to complete. Positions count from the source's first item.
struct SharedItems {
  std::shared_ptr<StreamSource> source;
  std::vector<uint64_t> completed_by;
  std::deque<std::vector<std::byte>> items;
  uint64_t first = 0;
  uint64_t completed = 0;
};

class FanOutReader : public StreamSource {
 public:
  FanOutReader(std::shared_ptr<SharedItems> shared, size_t index) : shared_(std::move(shared)), index_(index) {}

  bool prefetch(std::span<std::byte> item) override {
    return hand_out(item, [&] { return shared_->source->prefetch(item); });
  }
  bool fetch(std::span<std::byte> item, const std::stop_token& stop) override {
    return hand_out(item, [&] { return shared_->source->fetch(item, stop); });
  }

  void complete() override {
    SharedItems& shared = *shared_;
    const bool first_to_complete = ++shared.completed_by[index_] > shared.completed;
    for (const uint64_t all = std::ranges::min(shared.completed_by); shared.first < all; ++shared.first)
      shared.items.pop_front();
    if (!first_to_complete) return;
    ++shared.completed;
    shared.source->complete();
  }

  void invalidate() override {
    SharedItems& shared = *shared_;
    next_ = shared.completed_by[index_];
    if (shared.first + shared.items.size() == shared.completed) return;
    shared.items.resize(shared.completed - shared.first);
    shared.source->invalidate();
  }

 private:
  template <typename Take>
  bool hand_out(std::span<std::byte> item, Take take) {
    SharedItems& shared = *shared_;
    if (next_ < shared.first + shared.items.size()) {
      copy_bytes(shared.items[next_ - shared.first], item);
    } else if (take()) {
      shared.items.emplace_back(item.begin(), item.end());
    } else {
      return false;
    }
    ++next_;
    return true;
  }

  std::shared_ptr<SharedItems> shared_;
  size_t index_;
  uint64_t next_ = 0;
};

}  // namespace

std::shared_ptr<StreamSource> ring_source(std::span<const std::byte> buffer) {
  return std::make_shared<RingSource>(buffer);
}

std::shared_ptr<StreamSink> ring_sink(std::span<std::byte> buffer) {
  return callback_sink([buffer, position = uint64_t{0}](std::span<const std::byte> item) mutable {
    copy_bytes(item, ring_slot(buffer, item.size(), position++));
  });
}

void RetainingSource::complete() {
  retained_.pop_front();
  --handed_out_;
}

bool RetainingSource::hand_out(std::span<std::byte> item, const std::stop_token* stop) {
  if (handed_out_ < retained_.size()) {
    copy_bytes(retained_[handed_out_], item);
  } else if (produce(item, stop)) {
    retained_.emplace_back(item.begin(), item.end());
  } else {
    return false;
  }
  ++handed_out_;
  return true;
}

std::shared_ptr<StreamSource> callback_source(std::function<bool(std::span<std::byte>)> produce, bool ahead) {
  return std::make_shared<CallbackSource>(std::move(produce), ahead);
}

std::shared_ptr<StreamSink> callback_sink(std::function<void(std::span<const std::byte>)> consume) {
  return std::make_shared<CallbackSink>(std::move(consume));
}

std::vector<std::shared_ptr<StreamSource>> fan_out(std::shared_ptr<StreamSource> source, size_t readers) {
  const auto shared = std::make_shared<SharedItems>(SharedItems{std::move(source), std::vector<uint64_t>(readers)});
  std::vector<std::shared_ptr<StreamSource>> result;
  for (size_t index = 0; index < readers; ++index) result.push_back(std::make_shared<FanOutReader>(shared, index));
  return result;
}

}  // namespace ipusim
