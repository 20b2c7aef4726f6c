#include "sim/links/packet_router.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "sim/base/trap.hpp"
#include "sim/links/packet_flight.hpp"
#include "spec/machine/timing.hpp"
#include "spec/machine/topology.hpp"
#include "support/packing.hpp"

namespace ipusim::sim {

PacketRouter::PacketRouter(const Machine& machine)
    : machine_(machine), least_packet_ticks_(machine.cycles_in(machine.link.packet_interval * ticks_per_cycle).value) {
  std::map<std::pair<ChipId, ChipId>, size_t> numbers;
  for (const ChipLink& link : links_of(machine)) {
    numbers[{link.low, link.high}] = health_.size();
    health_.push_back({link});
  }
  const Machine::Link& kinds = machine.link;
  for (ChipId from; from.value < machine.chips; ++from.value) {
    const size_t first_of_chip = links_.size();
    for (ChipId to; to.value < machine.chips; ++to.value) {
      const ChipId next = to == from ? from : next_hop(machine, from, to);
      size_t link = first_of_chip;
      while (link < links_.size() && links_[link].to != next.value) ++link;
      first_links_.push_back(static_cast<uint16_t>(link));
      if (link < links_.size() || to == from) continue;
      const auto [rate, latency] = share_a_board(from, next) ? std::pair(kinds.board_rate, kinds.board_latency)
                                   : share_a_group(machine, from, next)
                                       ? std::pair(kinds.rail_rate, kinds.rail_latency)
                                       : std::pair(kinds.gateway_rate, kinds.gateway_latency);
      links_.push_back({from.value, next.value, ticks_in(latency),
                        static_cast<double>(machine.chip.clock * ticks_per_cycle) / static_cast<double>(rate), 0,
                        numbers[std::minmax(from, next)]});
    }
  }
  reset();
}

void PacketRouter::reset() {
  for (Link& link : links_) link.free = 0;
  ports_.assign(machine_.chips * machine_.chip.tiles, {});
}

Cycles PacketRouter::finish_time(uint32_t tile) const {
  return Cycles{ceil_div(std::max(ports_[tile].sent, ports_[tile].received), ticks_per_cycle)};
}

Cycles PacketRouter::BroadcastTimes::of(uint32_t message, ChipId chip) const {
  return Cycles{ceil_div(ticks_.at(uint64_t{message} * max_chips + chip.value), ticks_per_cycle)};
}

bool PacketRouter::flawless() const {
  return std::ranges::all_of(
      health_, [](const LinkHealth& link) { return link.state == LinkState::up && link.errors_to_come == 0; });
}

void PacketRouter::pack_bookings(const Share& share, const ChipSet& receivers, Cycles time, std::string& bytes) const {
  const Ticks now = time.value * ticks_per_cycle;
  std::vector<Booking> bookings;
  for (uint32_t link = 0; link < links_.size(); ++link) {
    if (links_[link].free > now && share.keeper_of(ChipId{links_[link].from}) == share.rank)
      bookings.push_back({true, link, links_[link].free});
  }
  const auto tiles = static_cast<uint32_t>(machine_.chip.tiles);
  for (uint32_t chip = 0; chip < machine_.chips; ++chip) {
    if (!receivers[chip] || !share.holds(ChipId{chip})) continue;
    for (uint32_t tile = chip * tiles; tile < (chip + 1) * tiles; ++tile) {
      if (ports_[tile].received > now) bookings.push_back({false, tile, ports_[tile].received});
    }
  }
  pack(bytes, bookings.size());
  pack_bytes(bytes, std::as_bytes(std::span(bookings)));
}

void PacketRouter::add_bookings(std::string_view& bytes) {
  for (auto left = unpack<size_t>(bytes); left > 0; --left) {
    const auto booking = unpack<Booking>(bytes);
    (booking.is_link ? links_.at(booking.number).free : ports_.at(booking.number).received) = booking.until;
  }
}

Cycles PacketRouter::latency_on_chips(TileId from, TileId to) const {
  const TilePosition sender(machine_, from), receiver(machine_, to);
  return Cycles{machine_.exchange.column_cycles * (sender.column + receiver.column) +
                machine_.exchange.island_cycles * receiver.island};
}

PacketRouter::Ticks PacketRouter::port_ticks(uint32_t bytes) const {
  return (machine_.link.packet_cycles + ceil_div(bytes, machine_.exchange.bytes_per_cycle)) * ticks_per_cycle;
}

int64_t PacketRouter::retries_on(LinkHealth& link, ChipId from) const {
  if (link.state == LinkState::up && link.errors_to_come == 0) return 0;
  const int64_t errors = link.state == LinkState::up ? std::exchange(link.errors_to_come, 0) : 0;
  link.retries += std::min(errors, machine_.link.max_retries);
  if (errors > machine_.link.max_retries) link.fail();
  if (link.state == LinkState::up) return errors;
  const ChipId to = from == link.chips.low ? link.chips.high : link.chips.low;
  throw Trap(Fault{.cause = FaultCause::link_down, .value = to.value, .chip = from});
}

PacketRouter::Ticks PacketRouter::send(Link& link, uint32_t bytes, Ticks time) {
  const Ticks sending =
      std::max(least_packet_ticks_,
               static_cast<Ticks>(static_cast<double>(bytes + machine_.link.header_bytes) * link.ticks_per_byte));
  // The sender hears of a damaged packet after a round trip.
  const Ticks wasted = retries_on(health_[link.number], ChipId{link.from}) * (sending + 2 * link.latency);
  return link.free = std::max(time, link.free) + wasted + sending;
}

PacketRouter::BroadcastTimes PacketRouter::carry(std::span<const Message> messages) {
  BroadcastTimes times;
  times.ticks_ = Flight(*this, messages).run();
  return times;
}

void PacketRouter::archive(Archive& archive) {
  for (Link& link : links_) archive(link.free);
  for (Ports& ports : ports_) archive(ports.sent, ports.received);
  for (LinkHealth& link : health_) {
    archive.up_to(link.state, LinkState::up);
    archive(link.retries, link.failures);
  }
}

}  // namespace ipusim::sim
