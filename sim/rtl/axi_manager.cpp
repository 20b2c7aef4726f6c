#include "sim/rtl/axi_manager.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

namespace ipusim::rtl {

AxiManager::AddressPins::AddressPins(const AxiPins& pins, const std::string& channel, const std::string& answers)
    : valid(pins.input(channel + "valid", 1)),
      ready(pins.output(channel + "ready", 1)),
      address(pins.input(channel + "addr")),
      id(pins.optional_input(channel + "id")),
      length(pins.optional_input(channel + "len")),
      size(pins.optional_input(channel + "size", 3)),
      type(pins.optional_input(channel + "burst", 2)),
      answer_id(pins.optional_output(answers + "id")) {
  valid.set(0);
}

AxiManager::AxiManager(DesignBench& bench, const AxiPins& pins, const RtlSetup::Attachment& setup,
                       const AxiChecker& checker, bool has_registers)
    : bench_(bench),
      checker_(checker),
      write_address_(pins, "aw", "b"),
      read_address_(pins, "ar", "r"),
      write_valid_(pins.input("wvalid", 1)),
      write_ready_(pins.output("wready", 1)),
      write_data_(pins.data("wdata", true)),
      strobes_(pins.optional_input("wstrb", write_data_.width / 8)),
      write_last_(pins.optional_input("wlast", 1)),
      write_id_(pins.optional_input("wid")),
      written_(pins, "b", {"id", "resp"}),
      read_(pins, "r", {"id", "data", "resp", "last"}),
      read_data_(pins.output("rdata", write_data_.width)),
      write_response_(pins.optional_output("bresp", 2)),
      read_response_(pins.optional_output("rresp", 2)),
      read_last_(pins.optional_output("rlast", 1)),
      has_registers_(has_registers),
      most_beats_(setup.burst),
      most_in_flight_(is_lite_ ? 1 : setup.in_flight) {
  pins.hold_low({"awlock", "awcache", "awprot", "awqos", "awregion", "awuser", "wuser", "arlock", "arcache", "arprot",
                 "arqos", "arregion", "aruser"});
  // A memory's accesses are bufferable and modifiable.
  for (const char* name : {"awcache", "arcache"}) pins.optional_input(name).set(has_registers ? 0 : 0b0011);
  for (const Pin& pin : {write_valid_, written_.ready, read_.ready}) pin.set(0);
}

void AxiManager::begin(std::span<const blocks::Access> accesses) {
  waiting_ = accesses;
  taken_bytes_ = 0;
  has_progressed_ = true;
}

AxiManager::Burst AxiManager::next_burst() const {
  const blocks::Access& access = waiting_.front();
  const AddressPins& pins = access.write ? write_address_ : read_address_;
  const uint64_t address = access.address + taken_bytes_, left = access.data.size() - taken_bytes_;
  const bool is_narrow = has_registers_ && pins.size && address % 4 + left <= 4;
  const uint32_t beat_bytes = is_narrow ? 4 : bus_bytes_;
  const uint64_t start = address - address % beat_bytes;
  const uint64_t beats = std::min(most_beats_, uint64_t{1} << std::min(pins.length.width(), 8U));
  const uint64_t end = std::min({address + left, start + beats * beat_bytes, (address | (axi_page_bytes - 1)) + 1});
  // An answer can be told from others only by the bits of the ID that come back.
  const uint64_t ids =
      std::min(uint64_t{1} << std::min({pins.id.width(), pins.answer_id.width(), 8U}), most_in_flight_);
  return {{address, access.data.subspan(taken_bytes_, end - address), access.write},
          start,
          beat_bytes,
          static_cast<uint32_t>((end - start + beat_bytes - 1) / beat_bytes),
          issued_ % ids};
}

void AxiManager::admit() {
  while (!waiting_.empty() && in_flight_.size() < most_in_flight_) {
    const Burst burst = next_burst();
    const blocks::Access& part = burst.part;
    // AXI keeps no order between reads and writes, nor between IDs.
    const auto conflicts = [&](const Burst& other) {
      return (part.write || other.part.write) && part.address < other.part.address + other.part.data.size() &&
             other.part.address < part.address + part.data.size();
    };
    if (std::ranges::any_of(in_flight_, conflicts)) return;
    const Pin& address_pin = (part.write ? write_address_ : read_address_).address;
    const uint64_t last = part.address + part.data.size() - 1;
    if (std::cmp_greater(std::bit_width(last), address_pin.width))
      bench_.fail(fmt::format("the address {:#x} is beyond the {} bits of {}",
                              std::max(part.address, uint64_t{1} << address_pin.width), address_pin.width,
                              address_pin.name));
    if (!part.data.empty()) in_flight_.push_back(burst);
    ++issued_;
    taken_bytes_ += part.data.size();
    if (taken_bytes_ < waiting_.front().data.size()) continue;
    waiting_ = waiting_.subspan(1);
    taken_bytes_ = 0;
  }
}

void AxiManager::drive_address(AddressPins& channel, bool write) {
  if (channel.offered != nullptr) return;
  const auto burst =
      std::ranges::find_if(in_flight_, [&](const Burst& one) { return one.part.write == write && !one.is_addressed; });
  const bool offers = burst != in_flight_.end() && !bench_.stall();
  channel.valid.set(offers ? 1 : 0);
  if (!offers) return;
  channel.offered = &*burst;
  // AXI4-Lite has no size, so the address tells a register from its neighbour on a wide bus.
  channel.address.set(is_lite_ ? burst->part.address & ~uint64_t{3} : burst->start);
  channel.id.set(burst->id);
  channel.length.set(burst->beats - 1);
  channel.size.set(std::countr_zero(burst->beat_bytes));
  channel.type.set(incrementing_burst);
}

std::pair<std::span<std::byte>, size_t> AxiManager::next_beat(const Burst& burst) const {
  const uint64_t beat = burst.start + uint64_t{burst.beats_moved} * burst.beat_bytes;
  const uint64_t first = std::max(beat, burst.part.address);
  const uint64_t end = std::min(beat + burst.beat_bytes, burst.part.address + burst.part.data.size());
  return {burst.part.data.subspan(first - burst.part.address, end - first), first % bus_bytes_};
}

void AxiManager::drive_data() {
  if (writing_ != nullptr) return;
  const auto burst =
      std::ranges::find_if(in_flight_, [](const Burst& one) { return one.part.write && one.beats_moved < one.beats; });
  const bool offers = burst != in_flight_.end() && !bench_.stall();
  write_valid_.set(offers ? 1 : 0);
  if (!offers) return;
  writing_ = &*burst;
  const auto [bytes, lane] = next_beat(*burst);
  if (bytes.size() < bus_bytes_ && !strobes_) bench_.fail("a write to part of a word needs a wstrb pin");
  strobes_.set(~uint64_t{0} >> (64 - bytes.size()) << lane);
  std::ranges::fill(write_data_.bytes, std::byte{});
  std::ranges::copy(bytes, &write_data_.bytes[lane]);
  write_last_.set(burst->beats_moved + 1 == burst->beats ? 1 : 0);
  write_id_.set(burst->id);
}

void AxiManager::note_progress() {
  const Burst& oldest = in_flight_.front();
  const bool write = oldest.part.write;
  bench_.progress(!oldest.is_addressed    ? (write ? write_address_ : read_address_).ready.name
                  : !oldest.is_accepted() ? write_ready_.name
                                          : (write ? written_ : read_).valid.name);
}

void AxiManager::drive() {
  admit();
  drive_address(write_address_, true);
  drive_address(read_address_, false);
  drive_data();
  // A design that may answer in the clock of its request need not hold that answer.
  const bool may_pause = checker_.is_fatal(AxiRule::answer_after_request);
  for (CheckedChannel* channel : {&written_, &read_})
    channel->ready.set(may_pause && ((is_lite_ && !channel->is_waiting()) || bench_.stall()) ? 0 : 1);
  if (!in_flight_.empty() && std::exchange(has_progressed_, false)) note_progress();
}

AxiManager::Burst* AxiManager::answered_burst(const CheckedChannel& channel, const AddressPins& address, bool write) {
  if (!channel.valid.high()) return nullptr;
  const uint64_t id = address.id ? address.answer_id.get_or(0) : 0;
  const auto burst = std::ranges::find_if(
      in_flight_, [&](const Burst& one) { return one.part.write == write && one.id == id && !one.is_answered; });
  if (burst == in_flight_.end()) {
    checker_.broke(AxiRule::answer_has_request,
                   fmt::format("{} is high, and no request{} is unanswered", channel.valid.name,
                               address.answer_id ? fmt::format(" with the ID {}", id) : ""));
    return nullptr;
  }
  if (burst->is_accepted()) return &*burst;
  const bool gets_address = burst->is_addressed || (address.offered == &*burst && address.ready.high());
  const uint32_t beats = burst->beats_moved + (writing_ == &*burst && write_ready_.high() ? 1 : 0);
  const Pin& ready = burst->is_addressed ? write_ready_ : address.ready;
  checker_.broke(
      AxiRule::answer_after_request,
      gets_address && (!write || beats == burst->beats)
          ? fmt::format("{} is high in the same clock in which {} accepts the request", channel.valid.name, ready.name)
          : fmt::format("{} is high before {} has accepted the request", channel.valid.name, ready.name));
  return &*burst;
}

void AxiManager::check_response(const OptionalPin& response) const {
  constexpr std::array names = {"OKAY", "EXOKAY, to an access that is not exclusive", "SLVERR", "DECERR"};
  if (const uint64_t code = response.get_or(0); code != 0)
    checker_.broke(AxiRule::response_is_okay, fmt::format("it answers {}", names.at(code)));
}

void AxiManager::sample() {
  Burst* const written = answered_burst(written_, write_address_, true);
  Burst* const read = answered_burst(read_, read_address_, false);
  if (written_.passes(checker_) && written != nullptr) {
    check_response(write_response_);
    has_progressed_ = written->is_answered = true;
  }
  if (read_.passes(checker_) && read != nullptr) {
    check_response(read_response_);
    const auto [bytes, lane] = next_beat(*read);
    std::copy_n(&read_data_.bytes[lane], bytes.size(), bytes.begin());
    read->is_answered = ++read->beats_moved == read->beats;
    if (read_last_.pin && read_last_.pin->high() != read->is_answered)
      checker_.broke(AxiRule::last_ends_burst,
                     fmt::format("{} is {} at beat {} of {}", read_last_.pin->name, read->is_answered ? "low" : "high",
                                 read->beats_moved, read->beats));
    has_progressed_ = true;
  }
  for (AddressPins* channel : {&write_address_, &read_address_}) {
    if (channel->offered != nullptr && channel->ready.high())
      has_progressed_ = std::exchange(channel->offered, nullptr)->is_addressed = true;
  }
  if (writing_ != nullptr && write_ready_.high()) {
    ++std::exchange(writing_, nullptr)->beats_moved;
    has_progressed_ = true;
  }
  in_flight_.remove_if([](const Burst& burst) { return burst.is_answered && burst.is_accepted(); });
}

}  // namespace ipusim::rtl
