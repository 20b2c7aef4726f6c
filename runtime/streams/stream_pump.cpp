#include "runtime/streams/stream_pump.hpp"

#include <algorithm>
#include <tuple>

#include "runtime/executable/executable_format.hpp"
#include "support/bytes.hpp"
#include "support/error.hpp"

namespace ipusim {
namespace {

/// Small outputs get more slots than their depth, so that the device seldom stops for the host. The cycle count
/// follows the depth alone.
uint32_t slots_of(const StreamInfo& stream) {
  constexpr int64_t roomy_bytes = 256 << 10;
  constexpr int64_t roomy_slots = 256;
  const int64_t roomy = std::min(roomy_bytes / std::max<int64_t>(stream.device_type().bytes(), 1), roomy_slots);
  return std::max({stream.depth, stream.to_host ? static_cast<uint32_t>(roomy) : 0, 1U});
}

size_t ring_bytes(const StreamInfo& stream) { return round_up(slots_of(stream) * stream.device_type().bytes(), 64); }

size_t times_bytes(const StreamInfo& stream) {
  return round_up(slots_of(stream) * int64_t{sizeof(StreamItemTimes)}, 64);
}

size_t memory_bytes(const Executable& executable) {
  size_t bytes = 0;
  for (const StreamInfo& stream : executable.streams)
    bytes += sizeof(StreamRing) * executable.chips + ring_bytes(stream) + times_bytes(stream);
  return bytes * executable.replicas;
}

std::span<const std::byte> bytes_of_field(const uint64_t& field) { return std::as_bytes(std::span(&field, 1)); }

/// It stands in for a source or a sink whose items have no values, and is always ready.
struct Valueless : StreamSource, StreamSink {
  bool prefetch(std::span<std::byte> /*item*/) override { return true; }
  bool fetch(std::span<std::byte> /*item*/, const std::stop_token& /*stop*/) override { return true; }
  void complete() override {}
  void invalidate() override {}
  void put(std::span<const std::byte> /*item*/, const std::stop_token& /*stop*/) override {}
};

}  // namespace

uint64_t StreamPump::Channel::device_count() const {
  memory->sync_for_host(bytes_of_field(ring->device_count));
  return std::atomic_ref(ring->device_count).load(std::memory_order_acquire);
}

std::span<std::byte> StreamPump::Channel::slot_of(uint64_t item) const {
  return slots.subspan(item % ring->slots * ring->item_bytes, ring->item_bytes);
}

void StreamPump::Channel::advance() const {
  if (!info->to_host && has_values()) memory->sync_for_device(next_slot());
  set_host_count(ring->host_count + 1);
}

void StreamPump::Channel::set_host_count(uint64_t count) const {
  std::atomic_ref(ring->host_count).store(count, std::memory_order_release);
  memory->sync_for_device(bytes_of_field(ring->host_count));
}

StreamPump::StreamPump(Device& device, const Executable& executable, RunMode mode)
    : executable_(executable), memory_(device, memory_bytes(executable), DmaMemory::streaming) {
  const size_t count = executable.streams.size() * executable.total_chips();
  size_t offset = count * sizeof(StreamRing);
  for (size_t index = 0; index < count; ++index) {
    const StreamInfo& stream = executable.streams[index % executable.streams.size()];
    const bool used = index / executable.streams.size() % executable.chips == stream.chip;
    const size_t bytes = used ? ring_bytes(stream) : 0;
    auto* ring = new (&memory_.bytes()[index * sizeof(StreamRing)])
        StreamRing{memory_.address() + offset, static_cast<uint64_t>(stream.device_type().bytes()),
                   used ? slots_of(stream) : 0, stream.depth};
    ring->times_address = ring->address + bytes;
    if (mode == RunMode::timing_only && (stream.to_host || !stream.decides_time)) ring->address = no_items;
    const auto times = memory_.bytes().subspan(offset + bytes, used ? times_bytes(stream) : 0);
    channels_.push_back(
        {static_cast<int64_t>(index), &stream, &memory_, ring, memory_.bytes().subspan(offset, bytes), times});
    offset += bytes + times.size();
  }
  memory_.sync_for_device(memory_.bytes().first(count * sizeof(StreamRing)));
}

StreamPump::KeptConnections::KeptConnections(StreamPump& pump) : pump_(pump) {
  for (const Channel& channel : pump.channels_) kept_.emplace_back(channel.source, channel.sink);
}

StreamPump::KeptConnections::~KeptConnections() {
  for (Channel& channel : pump_.channels_) std::tie(channel.source, channel.sink) = std::move(kept_[channel.index]);
}

void StreamPump::connect(uint32_t stream, uint32_t replica, std::shared_ptr<StreamSource> source) {
  channel_of(stream, replica).source = std::move(source);
}

void StreamPump::connect(uint32_t stream, uint32_t replica, std::shared_ptr<StreamSink> sink) {
  channel_of(stream, replica).sink = std::move(sink);
}

StreamPump::Channel& StreamPump::channel_of(uint32_t stream, uint32_t replica) {
  const ChipId chip = executable_.chip_of(replica, executable_.streams.at(stream).chip);
  return channels_.at(chip.value * executable_.streams.size() + stream);
}

void StreamPump::disconnect_all() {
  for (Channel& channel : channels_) {
    channel.source.reset();
    channel.sink.reset();
  }
}

std::string StreamPump::describe(int64_t ring) const {
  return fmt::format("stream '{}' of replica {}", channels_.at(ring).info->name, replica_of(ring));
}

uint32_t StreamPump::replica_of(int64_t ring) const {
  return static_cast<uint32_t>(ring / std::ssize(executable_.streams) / executable_.chips);
}

template <typename Call>
auto StreamPump::guarded(Channel& channel, Call call) {
  try {
    return call();
  } catch (const std::exception& error) {
    channel.failed = true;
    std::throw_with_nested(ApplicationError("{}: {}", describe(channel.index), error.what()));
  } catch (...) {
    channel.failed = true;
    std::throw_with_nested(ApplicationError("{}: its callback threw an exception", describe(channel.index)));
  }
}

void StreamPump::begin_run(const ProgramInfo& program, std::span<const uint32_t> replicas, std::stop_token stop,
                           WaitObserver observer, TimesObserver times_observer) {
  stop_ = std::move(stop);
  observer_ = std::move(observer);
  times_observer_ = std::move(times_observer);
  active_.clear();
  for (const uint32_t replica : replicas) {
    for (const uint32_t stream : program.streams) {
      Channel& channel = channel_of(stream, replica);
      if (!channel.has_values() && channel.info->to_host) channel.sink = std::make_shared<Valueless>();
      if (!channel.has_values() && !channel.source && !channel.sink) channel.source = std::make_shared<Valueless>();
      if (!channel.source && !channel.sink) throw InputError("{} is not connected", describe(channel.index));
      channel.failed = false;
      channel.ring->times_key = times_observer_ ? stream_times_key : 0;
      memory_.sync_for_device(bytes_of_field(channel.ring->times_key));
      active_.push_back(&channel);
    }
  }
}

bool StreamPump::collect(Channel& channel) {
  const uint64_t done = channel.device_count();
  const bool moved = channel.completed < done;
  while (channel.completed < done) {
    ++channel.completed;
    if (journal_ != nullptr) record(channel);
    if (!channel.info->to_host) {
      guarded(channel, [&] { channel.source->complete(); });
      report_times(channel);
      continue;
    }
    if (channel.has_values()) memory_.sync_for_host(channel.next_slot());
    // The slot is given back even if the sink throws: an item is offered once.
    const auto give_back = [&] {
      observer_(-1);
      channel.advance();
    };
    observer_(channel.index);
    try {
      guarded(channel, [&] { channel.sink->put(channel.next_slot(), stop_); });
      report_times(channel);
    } catch (...) {
      give_back();
      throw;
    }
    give_back();
  }
  return moved;
}

void StreamPump::report_times(Channel& channel) {
  if (!times_observer_) return;
  StreamItemTimes times{};
  const size_t slot = (channel.completed - 1) % channel.ring->slots;
  const auto record = channel.times.subspan(slot * sizeof(times), sizeof(times));
  memory_.sync_for_host(record);
  copy_bytes(record, std::as_writable_bytes(std::span(&times, 1)));
  if (journal_ != nullptr) journal_->items.back().times = times;
  guarded(channel, [&] { times_observer_(*channel.info, replica_of(channel.index), times); });
}

void StreamPump::record(const Channel& channel) {
  journal_->has_times &= bool(times_observer_);
  StreamJournal::Item& item = journal_->items.emplace_back(StreamJournal::Item{static_cast<uint64_t>(channel.index)});
  if (!channel.has_values()) return;
  const auto slot = channel.slot_of(channel.completed - 1);
  if (channel.info->to_host) {
    memory_.sync_for_host(slot);
    item.bytes.assign(slot.begin(), slot.end());
  } else {
    item.checksum = format::checksum(slot);
  }
}

void StreamPump::replay(const StreamJournal& journal) {
  if (times_observer_ && !journal.has_times)
    throw InputError("it lacks the times of the stream items, which this run asks for");
  std::vector<int64_t> counts(channels_.size(), -1);
  for (const Channel* channel : active_) counts[channel->index] = 0;
  for (const StreamJournal::Item& item : journal.items) {
    if (item.ring >= counts.size() || counts[item.ring] < 0) throw InputError("it is damaged");
    Channel& channel = channels_[item.ring];
    const int64_t number = counts[item.ring]++;
    const std::span<std::byte> slot = channel.next_slot();
    observer_(channel.index);
    if (channel.info->to_host) {
      if (channel.has_values() && item.bytes.size() != slot.size()) throw InputError("it is damaged");
      guarded(channel, [&] { channel.sink->put(item.bytes, stop_); });
    } else {
      const bool is_given = guarded(channel, [&] { return channel.source->fetch(slot, stop_); });
      if (!is_given && stop_.stop_requested()) return;
      if (!is_given)
        throw InputError("{} ends before its item {}, which the saved run has read", describe(channel.index), number);
      guarded(channel, [&] { channel.source->complete(); });
      if (channel.has_values() && format::checksum(slot) != item.checksum)
        throw InputError("item {} of {} is not the one that the saved run has read", number, describe(channel.index));
    }
    observer_(-1);
    if (times_observer_)
      guarded(channel, [&] { times_observer_(*channel.info, replica_of(channel.index), item.times); });
  }
}

bool StreamPump::prefetch(Channel& channel) {
  const uint64_t before = channel.ring->host_count;
  while (!channel.info->to_host && channel.ring->host_count - channel.completed < channel.info->depth) {
    // It should not block, but a user's producer behind it may.
    observer_(channel.index);
    const bool given = guarded(channel, [&] { return channel.source->prefetch(channel.next_slot()); });
    observer_(-1);
    if (!given) break;
    channel.advance();
  }
  return channel.ring->host_count != before;
}

bool StreamPump::service() {
  bool moved = false;
  for (Channel* channel : active_) moved |= collect(*channel);
  for (Channel* channel : active_) moved |= prefetch(*channel);
  return moved;
}

bool StreamPump::unblock(int64_t ring) {
  // The source may be waiting for outputs that the device wrote just before it stopped.
  service();
  Channel& channel = channels_.at(ring);
  if (channel.info->to_host || channel.ring->host_count > channel.completed) return true;
  observer_(ring);
  const bool fetched = guarded(channel, [&] { return channel.source->fetch(channel.next_slot(), stop_); });
  observer_(-1);
  if (fetched) {
    channel.advance();
  } else if (!stop_.stop_requested()) {
    channel.failed = true;
    throw ApplicationError("{} has ended, and the program reads past its end", describe(ring));
  }
  return fetched;
}

void StreamPump::attempt(const std::function<void()>& action) {
  try {
    action();
  } catch (const ApplicationError&) {
    if (!first_error_) first_error_ = std::current_exception();
  }
}

void StreamPump::collect_all() {
  for (Channel* channel : active_) {
    while (channel->completed < channel->device_count()) attempt([&] { collect(*channel); });
  }
}

bool StreamPump::unblock_last(int64_t ring) {
  collect_all();
  Channel& channel = channels_.at(ring);
  const auto served = [&] { return channel.info->to_host || channel.ring->host_count > channel.completed; };
  attempt([&] {
    if (!served() && !channel.failed &&
        guarded(channel, [&] { return channel.source->fetch(channel.next_slot(), stop_); }))
      channel.advance();
  });
  return served();
}

void StreamPump::end_run() {
  journal_ = nullptr;
  collect_all();
  for (Channel* channel : active_) {
    if (channel->sink) attempt([&] { guarded(*channel, [&] { channel->sink->end_run(); }); });
    if (channel->ring->host_count == channel->completed) continue;
    channel->set_host_count(channel->completed);
    attempt([&] { guarded(*channel, [&] { channel->source->invalidate(); }); });
  }
  active_.clear();
  if (first_error_) std::rethrow_exception(std::exchange(first_error_, nullptr));
}

}  // namespace ipusim
