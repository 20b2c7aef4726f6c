#include "sim/rtl/axi_subordinate.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace ipusim::rtl {
namespace {

/// It accepts so many bursts in each direction before it has finished the first.
constexpr size_t most_accepted = 8;
constexpr uint64_t decode_error = 3;

}  // namespace

AxiSubordinate::Requests::Requests(const AxiPins& pins, const std::string& name, const Pin& data_pin)
    : channel(pins, name, {"id", "addr", "len", "size", "burst"}),
      address(pins.output(name + "addr")),
      data(data_pin),
      id(pins.optional_output(name + "id")),
      length(pins.optional_output(name + "len")),
      size(pins.optional_output(name + "size", 3)),
      type(pins.optional_output(name + "burst", 2)) {}

AxiSubordinate::Answers::Answers(const AxiPins& pins, const std::string& name)
    : valid(pins.input(name + "valid", 1)),
      ready(pins.output(name + "ready", 1)),
      id(pins.optional_input(name + "id")),
      response(pins.optional_input(name + "resp", 2)) {
  valid.set(0);
}

AxiSubordinate::AxiSubordinate(const AxiPins& pins, const AxiChecker& checker, Memory memory)
    : checker_(checker), memory_(std::move(memory)) {
  if (pins.optional_output("awvalid") || !pins.optional_output("arvalid")) {
    const Pin data = pins.data("wdata", false);
    writes_.emplace(Writes{{pins, "aw", data},
                           {pins, "w", {"data", "strb", "last"}},
                           pins.optional_output("wstrb", data.width / 8),
                           pins.optional_output("wlast", 1),
                           {pins, "b"}});
  }
  if (pins.optional_output("arvalid"))
    reads_.emplace(Reads{{pins, "ar", pins.data("rdata", true)}, {pins, "r"}, pins.optional_input("rlast", 1)});
  pins.hold_low({"buser", "ruser"});
}

std::pair<uint64_t, uint64_t> AxiSubordinate::Burst::next_beat() const {
  uint64_t first = address;
  if (beats_moved > 0 && type != fixed_burst) first += beats_moved * beat_bytes - address % beat_bytes;
  if (const uint64_t window = beats * beat_bytes; type == wrapping_burst)
    first = address - address % window + first % window;
  return {first, beat_bytes - first % beat_bytes};
}

void AxiSubordinate::Requests::sample(const AxiChecker& checker) {
  if (!channel.passes(checker)) return;
  const uint64_t bus_bytes = data.width / 8;
  Burst burst{id.get_or(0), address.get(), uint64_t{1} << size.get_or(std::countr_zero(bus_bytes)),
              (length.get_or(0) & 0xff) + 1, type.get_or(incrementing_burst)};
  const auto describe = [&] {
    return fmt::format("{} asks for {} beats of {} bytes from {:#x}, in a burst of type {}", channel.valid.name,
                       burst.beats, burst.beat_bytes, burst.address, burst.type);
  };
  const bool wraps_well = burst.beats > 1 && std::has_single_bit(burst.beats) && burst.address % burst.beat_bytes == 0;
  if (burst.beat_bytes > bus_bytes || burst.type > wrapping_burst ||
      (burst.type != incrementing_burst && burst.beats > 16) || (burst.type == wrapping_burst && !wraps_well)) {
    checker.broke(AxiRule::burst_is_legal, describe());
    burst.beat_bytes = std::min(burst.beat_bytes, bus_bytes);
  }
  const uint64_t offset = burst.address % axi_page_bytes - burst.address % burst.beat_bytes;
  if (burst.type == incrementing_burst && offset + burst.beats * burst.beat_bytes > axi_page_bytes)
    checker.broke(AxiRule::burst_within_4k, describe());
  bursts.push_back(burst);
}

void AxiSubordinate::offer_read_beat(Reads& reads) {
  const Burst& burst = reads.requests.bursts.front();
  const auto [address, bytes] = burst.next_beat();
  const Pin& data = reads.requests.data;
  std::ranges::fill(data.bytes, std::byte{});
  const bool exists = memory_({address, data.bytes.subspan(address % data.bytes.size(), bytes), false});
  reads.answers.id.set(burst.id);
  reads.answers.response.set(exists ? 0 : decode_error);
  reads.last.set(burst.beats_moved + 1 == burst.beats ? 1 : 0);
  reads.is_offered = true;
}

void AxiSubordinate::drive() {
  if (writes_) {
    const std::deque<Burst>&accepted = writes_->requests.bursts, &finished = writes_->finished;
    writes_->requests.channel.ready.set(accepted.size() + finished.size() < most_accepted ? 1 : 0);
    writes_->data.ready.set(accepted.empty() ? 0 : 1);
    writes_->answers.valid.set(finished.empty() ? 0 : 1);
    if (!finished.empty()) {
      writes_->answers.id.set(finished.front().id);
      writes_->answers.response.set(finished.front().has_failed ? decode_error : 0);
    }
  }
  if (reads_) {
    reads_->requests.channel.ready.set(reads_->requests.bursts.size() < most_accepted ? 1 : 0);
    if (!reads_->is_offered && !reads_->requests.bursts.empty()) offer_read_beat(*reads_);
    reads_->answers.valid.set(reads_->is_offered ? 1 : 0);
  }
}

void AxiSubordinate::take_write_beat(Writes& writes) {
  Burst& burst = writes.requests.bursts.front();
  const Pin& data = writes.requests.data;
  const auto [address, bytes] = burst.next_beat();
  const uint64_t first_lane = address % data.bytes.size(), lanes = ~uint64_t{0} >> (64 - bytes) << first_lane;
  const uint64_t strobes = writes.strobes.get_or(lanes);
  if ((strobes & ~lanes) != 0)
    checker_.broke(AxiRule::strobes_in_transfer,
                   fmt::format("the strobes are {:#x} for a beat of {} bytes at {:#x}", strobes, bytes, address));
  for (uint64_t left = strobes & lanes; left != 0;) {
    const int lane = std::countr_zero(left), run = std::countr_one(left >> lane);
    burst.has_failed |= !memory_({address - first_lane + lane, data.bytes.subspan(lane, run), true});
    left &= ~(~uint64_t{0} >> (64 - run) << lane);
  }
  const bool is_last = ++burst.beats_moved == burst.beats;
  if (writes.last.pin && writes.last.pin->high() != is_last)
    checker_.broke(AxiRule::last_ends_burst, fmt::format("{} is {} at beat {} of {}", writes.last.pin->name,
                                                         is_last ? "low" : "high", burst.beats_moved, burst.beats));
  if (!is_last) return;
  writes.finished.push_back(burst);
  writes.requests.bursts.pop_front();
}

void AxiSubordinate::sample() {
  if (writes_) {
    if (writes_->answers.valid.high() && writes_->answers.ready.high()) writes_->finished.pop_front();
    if (writes_->data.passes(checker_)) take_write_beat(*writes_);
    writes_->requests.sample(checker_);
  }
  if (reads_) {
    if (reads_->is_offered && reads_->answers.ready.high()) {
      reads_->is_offered = false;
      Burst& burst = reads_->requests.bursts.front();
      if (++burst.beats_moved == burst.beats) reads_->requests.bursts.pop_front();
    }
    reads_->requests.sample(checker_);
  }
}

bool AxiSubordinate::is_busy() const {
  return (writes_ && !(writes_->requests.bursts.empty() && writes_->finished.empty())) ||
         (reads_ && !reads_->requests.bursts.empty());
}

}  // namespace ipusim::rtl
