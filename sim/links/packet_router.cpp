#include "sim/links/packet_router.hpp"

#include <algorithm>
#include <utility>

#include "sim/base/trap.hpp"
#include "sim/links/packet_flight.hpp"
#include "spec/machine/timing.hpp"
#include "spec/machine/topology.hpp"

namespace ipusim::sim {

PacketRouter::PacketRouter(const Machine& machine)
    : machine_(machine), least_packet_ticks_(machine.cycles_in(machine.link.packet_interval * ticks_per_cycle).value) {
  for (ChipId from; from.value < machine.chips; ++from.value) {
    for (ChipId to; to.value < machine.chips; ++to.value) {
      const bool board = share_a_board(from, to);
      const Machine::Link& kinds = machine.link;
      const auto [rate, latency] = board ? std::pair(kinds.board_rate, kinds.board_latency)
                                   : share_a_group(machine, from, to)
                                       ? std::pair(kinds.rail_rate, kinds.rail_latency)
                                       : std::pair(kinds.gateway_rate, kinds.gateway_latency);
      links_.push_back(
          {ticks_in(latency), static_cast<double>(machine.chip.clock * ticks_per_cycle) / static_cast<double>(rate)});
      next_hops_.push_back(next_hop(machine, from, to).value);
    }
  }
  for (const ChipLink& link : links_of(machine)) {
    links_[link.low.value * machine.chips + link.high.value].number = health_.size();
    links_[link.high.value * machine.chips + link.low.value].number = health_.size();
    health_.push_back({link});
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

Cycles PacketRouter::broadcast_time(uint32_t message, ChipId chip) const {
  return Cycles{ceil_div(broadcast_times_.at(uint64_t{message} * max_chips + chip.value), ticks_per_cycle)};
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
  const int64_t errors = link.state == LinkState::up ? std::exchange(link.errors_to_come, 0) : 0;
  link.retries += std::min(errors, machine_.link.max_retries);
  if (errors > machine_.link.max_retries) link.fail();
  if (link.state == LinkState::up) return errors;
  const ChipId to = from == link.chips.low ? link.chips.high : link.chips.low;
  throw Trap(Fault{.cause = FaultCause::link_down, .value = to.value, .chip = from});
}

PacketRouter::Ticks PacketRouter::send(uint32_t chip, uint32_t next, uint32_t bytes, Ticks time) {
  Link& link = link_between(chip, next);
  const Ticks sending =
      std::max(least_packet_ticks_,
               static_cast<Ticks>(static_cast<double>(bytes + machine_.link.header_bytes) * link.ticks_per_byte));
  // The sender hears of a damaged packet after a round trip.
  const Ticks wasted = retries_on(health_[link.number], ChipId{chip}) * (sending + 2 * link.latency);
  return link.free = std::max(time, link.free) + wasted + sending;
}

void PacketRouter::carry(std::span<const Message> messages) {
  broadcast_times_.clear();
  Flight(*this, messages).run();
}

}  // namespace ipusim::sim
