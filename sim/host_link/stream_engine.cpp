#include "sim/host_link/stream_engine.hpp"

#include <algorithm>
#include <atomic>

#include "sim/base/clock.hpp"

namespace ipusim::sim {

StreamEngine::StreamEngine(const sc_core::sc_module_name& name, const Machine& machine, HostMemoryPort& host)
    : sc_module(name), machine_(machine), host_(host) {
  data.register_b_transport(this, &StreamEngine::transport);
}

void StreamEngine::begin_run(uint64_t table, uint64_t streams_per_chip, Cycles time) {
  table_ = table;
  streams_per_chip_ = std::min(streams_per_chip, max_streams);
  run_start_ = delivered_ = time;
  streams_.clear();
  link_free_.clear();
  passed_ = {};
  quota_ = ~uint64_t{0};
  resting_.reset();
}

void StreamEngine::drain() { quota_ = std::ranges::max(passed_); }

void StreamEngine::give_up(uint64_t ring) {
  if (const auto stream = streams_.find(ring); stream != streams_.end()) stream->second.given_up = true;
}

bool StreamEngine::open(const StreamItem& item) {
  constexpr uint64_t max_item_bytes = uint64_t{1} << 32;
  if (item.stream >= streams_per_chip_) throw Trap(FaultCause::bad_stream, item.stream);
  const uint64_t index = index_of(item.chip, item.stream);
  Stream& stream = streams_[index];
  stream.to_host = item.to_host;
  if (stream.given_up || (item.rest_point && passed_[item.chip.value] >= quota_)) {
    resting_.set(item.chip.value);
    return false;
  }
  const StreamRing& ring = stream.ring = host_.read<StreamRing>(table_ + index * sizeof(StreamRing));
  std::atomic_thread_fence(std::memory_order_acquire);
  // Earlier looks at the ring found the host not ready, which costs no cycles.
  stream.latency = host_.thread.take_latency();
  const uint64_t filled = item.to_host ? ring.device_count - ring.host_count : ring.host_count - ring.device_count;
  if (ring.slots == 0 || filled > ring.slots || ring.item_bytes > max_item_bytes) {
    host_.monitor.broke(ProtocolRule::keep_rings_consistent,
                        "ring {} has {} slots of {} bytes, and the counts {} and {}", index, ring.slots,
                        ring.item_bytes, ring.host_count, ring.device_count);
    throw Trap(FaultCause::bad_stream, item.stream);
  }
  const bool ready = item.to_host ? filled < ring.slots : filled > 0;
  if (!ready) on_wait(index);
  return ready;
}

Cycles StreamEngine::close(const StreamItem& item, Cycles time) {
  const uint64_t index = index_of(item.chip, item.stream);
  Stream& stream = streams_.at(index);
  StreamRing& ring = stream.ring;
  // A drain may have come while this item waited for a target.
  if (item.rest_point) quota_ = std::max(quota_, ++passed_[item.chip.value]);
  if (ring.times_key == stream_times_key) {
    const Crossing so_far = plan(item, stream, time);
    StreamItemTimes times{(so_far.begin - run_start_).value, (so_far.arrival - run_start_).value,
                          ((item.to_host ? time : so_far.done) - run_start_).value};
    host_.access(ring.times_address + ring.device_count % ring.slots * sizeof(times), storage_of(times), true);
  }
  ++ring.device_count;
  std::atomic_thread_fence(std::memory_order_release);
  host_.access(table_ + index * sizeof(StreamRing) + offsetof(StreamRing, device_count), storage_of(ring.device_count),
               true);
  stream.latency += host_.thread.take_latency();
  const Crossing crossing = plan(item, stream, time);
  book(item, stream, crossing);

  const auto bytes = static_cast<int64_t>(ring.item_bytes);
  host_.monitor.log.note("stream", "{} ring={} item={} bytes={}", item.to_host ? "out" : "in", index,
                         ring.device_count - 1, bytes);
  on_item(bytes);
  return crossing.done;
}

StreamEngine::Crossing StreamEngine::plan(const StreamItem& item, const Stream& stream, Cycles time) {
  const uint64_t buffering = stream.ring.buffering;
  const Cycles room = buffering == 0                          ? time
                      : stream.departures.size() >= buffering ? stream.departures.front()
                                                              : run_start_;
  const Cycles earliest = item.to_host ? std::max(time, room) : room;
  const Cycles begin = std::max(link_free(item.chip, item.to_host), earliest);
  const Cycles end = begin + cycles_covering(machine_, stream.latency) +
                     machine_.cycles_for(static_cast<int64_t>(stream.ring.item_bytes),
                                         item.to_host ? machine_.host.rate_out : machine_.host.rate_in);
  const Cycles arrival = end + machine_.cycles_in(machine_.host.latency);
  return {begin, end, arrival, item.to_host && buffering != 0 ? earliest : std::max(time, arrival)};
}

void StreamEngine::book(const StreamItem& item, Stream& stream, const Crossing& crossing) {
  link_free(item.chip, item.to_host) = crossing.end;
  if (item.to_host) note_delivery(crossing.arrival);
  if (stream.ring.buffering == 0) return;
  if (stream.departures.size() >= stream.ring.buffering) stream.departures.pop_front();
  stream.departures.push_back(item.to_host ? crossing.arrival : crossing.done);
}

void StreamEngine::transport(int /*chip*/, tlm::tlm_generic_payload& payload, sc_core::sc_time& /*delay*/) {
  respond(payload, [&](uint64_t address, std::span<std::byte> bytes, bool write) {
    const auto stream = streams_.find(index_of(ChipId{address >> 48}, address >> 32 & 0xffff));
    if (stream == streams_.end() || stream->second.to_host != write) return false;
    const StreamRing& ring = stream->second.ring;
    const uint64_t offset = address & 0xffffffff;
    if (offset + bytes.size() > ring.item_bytes) return false;
    host_.access(ring.address + ring.device_count % ring.slots * ring.item_bytes + offset, bytes, write);
    stream->second.latency += host_.thread.take_latency();
    return true;
  });
}

}  // namespace ipusim::sim
