#include "sim/links/packet_router.hpp"

#include <algorithm>
#include <queue>
#include <utility>

#include "sim/base/trap.hpp"
#include "spec/machine/topology.hpp"

namespace ipusim::sim {

struct PacketRouter::Packet {
  /// When it is whole on `chip`.
  Ticks time;
  uint32_t message;
  /// Of its first byte, in the message.
  uint32_t offset;
  uint32_t chip;
  bool has_left;

  friend auto operator<=>(const Packet&, const Packet&) = default;
};

PacketRouter::PacketRouter(const Machine& machine) : machine_(machine) {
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
  shared_ports_.assign(machine_.chips, 0);
}

Cycles PacketRouter::finish_time(uint32_t tile) const {
  return Cycles{ceil_div(std::max(ports_[tile].sent, ports_[tile].received), ticks_per_cycle)};
}

Cycles PacketRouter::broadcast_time(ChipId chip) const {
  return Cycles{ceil_div(shared_ports_[chip.value], ticks_per_cycle)};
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

void PacketRouter::carry(std::span<const Message> messages) {
  const auto tiles = static_cast<uint32_t>(machine_.chip.tiles);
  const Ticks entry = ticks_in(machine_.link.entry_latency);
  std::priority_queue<Packet, std::vector<Packet>, std::greater<>> packets;
  const auto size_at = [&](uint32_t message, uint32_t offset) {
    return std::min(messages[message].bytes - offset, static_cast<uint32_t>(machine_.link.packet_bytes));
  };
  const auto launch = [&](uint32_t message, uint32_t offset, Ticks time) {
    packets.push({time + port_ticks(size_at(message, offset)), message, offset, messages[message].from / tiles, false});
  };
  for (uint32_t i = 0; i < messages.size(); ++i) {
    if (i == 0 || messages[i].from != messages[i - 1].from) launch(i, 0, messages[i].ready.value * ticks_per_cycle);
  }

  while (!packets.empty()) {
    const Packet packet = packets.top();
    packets.pop();
    const Message& message = messages[packet.message];
    const uint32_t bytes = size_at(packet.message, packet.offset);
    const uint32_t destination = message.to / tiles;
    Ticks departure = packet.time;
    if (packet.chip == destination) {
      const Ticks arrival = packet.time + (packet.has_left ? entry : machine_.exchange.base_cycles * ticks_per_cycle);
      Ticks& received = message.to_all ? shared_ports_[destination] : ports_[message.to].received;
      received = std::max(received, arrival) + port_ticks(bytes);
    } else {
      const uint32_t next = next_hops_[packet.chip * machine_.chips + destination];
      Link& link = links_[packet.chip * machine_.chips + next];
      const auto sending =
          static_cast<Ticks>(static_cast<double>(bytes + machine_.link.header_bytes) * link.ticks_per_byte);
      // The sender hears of a damaged packet after a round trip.
      const Ticks wasted = retries_on(health_[link.number], ChipId{packet.chip}) * (sending + 2 * link.latency);
      departure = link.free = std::max(departure, link.free) + wasted + sending;
      packets.push({link.free + link.latency, packet.message, packet.offset, next, true});
    }
    if (packet.has_left) continue;
    // A tile starts on its next packet only when a link has carried this one, so a slower link slows it too.
    ports_[message.from].sent = departure;
    if (packet.offset + bytes < message.bytes) {
      launch(packet.message, packet.offset + bytes, departure);
    } else if (packet.message + 1 < messages.size() && messages[packet.message + 1].from == message.from) {
      launch(packet.message + 1, 0, departure);
    }
  }
}

}  // namespace ipusim::sim
