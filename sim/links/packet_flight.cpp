#include "sim/links/packet_flight.hpp"

#include <algorithm>
#include <utility>

namespace ipusim::sim {

PacketRouter::Flight::Flight(PacketRouter& router, std::span<const Message> messages)
    : router_(router),
      machine_(router.machine_),
      messages_(messages),
      entry_latency_(router.ticks_in(machine_.link.entry_latency)),
      flow_of_(messages.size()) {}

std::unordered_map<uint64_t, PacketRouter::Ticks> PacketRouter::Flight::run() {
  find_flows();
  for (uint32_t i = 0; i < messages_.size(); ++i) {
    const Message& message = messages_[i];
    if (message.chips != 0) copies_[i] = copies_of(message);
    if (i == 0 || message.from != messages_[i - 1].from) launch(i, 0, message.ready.value * ticks_per_cycle);
  }
  while (!packets_.empty()) {
    const Packet packet = packets_.top();
    packets_.pop();
    switch (packet.stage) {
      case Stage::needs_credit: claim_credit(packet); break;
      case Stage::may_leave: leave(packet); break;
      case Stage::has_left: pass(packet); break;
    }
  }
  return std::move(broadcast_times_);
}

uint32_t PacketRouter::Flight::bytes_at(uint32_t message, uint32_t offset) const {
  return std::min(messages_[message].bytes - offset, static_cast<uint32_t>(machine_.link.packet_bytes));
}

uint64_t PacketRouter::Flight::flow_key(const Message& message) const {
  return uint64_t{message.to} * max_chips + chip_of(message.from);
}

void PacketRouter::Flight::find_flows() {
  const auto needs_credits = [](const Message& message) { return message.chips == 0 && message.tiles == 1; };
  std::unordered_map<uint64_t, int64_t> packets;
  for (const Message& message : messages_) {
    if (needs_credits(message)) packets[flow_key(message)] += ceil_div(message.bytes, machine_.link.packet_bytes);
  }
  for (const auto& [key, count] : packets) {
    if (count > machine_.link.credits) flows_[key].unused_credits = machine_.link.credits;
  }
  for (size_t i = 0; i < messages_.size() && !flows_.empty(); ++i) {
    const auto flow = flows_.find(flow_key(messages_[i]));
    if (flow != flows_.end() && needs_credits(messages_[i])) flow_of_[i] = &flow->second;
  }
}

/// The farthest chip that is not yet served gets a copy, which also serves the chips on its way.
std::vector<PacketRouter::Flight::Copy> PacketRouter::Flight::copies_of(const Message& message) const {
  const uint32_t source = chip_of(message.from);
  std::vector<Copy> ways;
  ChipSet unserved;
  for (uint32_t chip = chip_of(message.to); chip < chip_of(message.to) + message.chips; ++chip) {
    unserved.set(chip);
    ChipSet& way = ways.emplace_back(Copy{chip}).serves.set(chip);
    for (uint32_t at = source; at != chip; at = router_.end_of(router_.first_link(at, chip))) way.set(at);
  }
  std::ranges::stable_sort(ways, std::greater{}, [](const Copy& way) { return way.serves.count(); });
  std::vector<Copy> copies;
  for (const Copy& way : ways) {
    if (!unserved[way.destination]) continue;
    copies.push_back({way.destination, way.serves & unserved});
    unserved &= ~way.serves;
  }
  return copies;
}

void PacketRouter::Flight::launch(uint32_t message, uint32_t offset, Ticks time) {
  packets_.push({.time = time + router_.port_ticks(bytes_at(message, offset)),
                 .message = message,
                 .offset = offset,
                 .chip = static_cast<uint16_t>(chip_of(messages_[message].from)),
                 .stage = flow_of_[message] != nullptr ? Stage::needs_credit : Stage::may_leave,
                 .destination = static_cast<uint16_t>(chip_of(messages_[message].to))});
}

void PacketRouter::Flight::claim_credit(Packet packet) {
  Flow& flow = *flow_of_[packet.message];
  packet.stage = Stage::may_leave;
  if (flow.unused_credits > 0) {
    --flow.unused_credits;
  } else if (!flow.returned.empty()) {
    packet.time = std::max(packet.time, flow.returned.front());
    flow.returned.pop();
  } else {
    flow.waiting.push(packet);
    return;
  }
  packets_.push(packet);
}

void PacketRouter::Flight::return_credit(const Message& message, Flow& flow, Ticks time) {
  const uint32_t source = chip_of(message.from);
  for (uint32_t at = chip_of(message.to); at != source;) {
    const Link& link = router_.links_[router_.first_link(at, source)];
    time += link.latency;
    at = link.to;
  }
  if (flow.waiting.empty()) return flow.returned.push(time);
  Packet packet = flow.waiting.front();
  flow.waiting.pop();
  packet.time = std::max(packet.time, time);
  packets_.push(packet);
}

void PacketRouter::Flight::leave(const Packet& packet) {
  const Message& message = messages_[packet.message];
  Ticks departure = packet.time;
  if (message.chips == 0) {
    departure = pass(packet);
  } else {
    for (const Copy& copy : copies_.at(packet.message)) {
      Packet one = packet;
      one.destination = static_cast<uint16_t>(copy.destination);
      departure = std::max(departure, pass(one));
    }
  }
  Ticks& sent = router_.ports_[message.from].sent;
  sent = std::max(sent, departure);

  // A tile starts on its next packet only when the links have carried this one, so a slower link slows it too. The
  // packets of a scatter are for different tiles, and need not wait.
  const bool scatters = message.tiles > 1 && message.bytes / message.tiles <= machine_.link.packet_bytes;
  const Ticks next = scatters ? packet.time : departure;
  const uint32_t offset = packet.offset + bytes_at(packet.message, packet.offset);
  if (offset < message.bytes) {
    launch(packet.message, offset, next);
  } else if (packet.message + 1 < messages_.size() && messages_[packet.message + 1].from == message.from) {
    launch(packet.message + 1, 0, next);
  }
}

bool PacketRouter::Flight::is_taken_here(const Packet& packet) const {
  if (messages_[packet.message].chips == 0) return packet.chip == packet.destination;
  return std::ranges::find(copies_.at(packet.message), packet.destination, &Copy::destination)->serves[packet.chip];
}

PacketRouter::Ticks PacketRouter::Flight::pass(const Packet& packet) {
  if (is_taken_here(packet)) deliver(packet);
  if (packet.chip == packet.destination) return packet.time;
  Link& link = router_.links_[router_.first_link(packet.chip, packet.destination)];
  const Ticks departure = router_.send(link, bytes_at(packet.message, packet.offset), packet.time);
  packets_.push({departure + link.latency, packet.message, packet.offset, static_cast<uint16_t>(link.to),
                 Stage::has_left, packet.destination});
  return departure;
}

void PacketRouter::Flight::deliver(const Packet& packet) {
  const Message& message = messages_[packet.message];
  const Ticks arrival =
      packet.time +
      (packet.stage == Stage::has_left ? entry_latency_ : machine_.exchange.base_cycles * ticks_per_cycle);
  const uint32_t end = packet.offset + bytes_at(packet.message, packet.offset);
  if (message.chips != 0) {
    Ticks& whole = broadcast_times_[uint64_t{packet.message} * max_chips + packet.chip];
    whole = std::max(whole, arrival) + router_.port_ticks(end - packet.offset);
    return;
  }
  const uint32_t part = message.bytes / message.tiles;
  for (uint32_t i = packet.offset / part; i * part < end; ++i) {
    const uint32_t tile = message.to + i;
    const Cycles on_chips =
        router_.latency_on_chips(TileId{message.from % machine_.chip.tiles}, TileId{tile % machine_.chip.tiles});
    const uint32_t bytes = std::min(end, (i + 1) * part) - std::max(packet.offset, i * part);
    Ticks& received = router_.ports_[tile].received;
    received = std::max(received, arrival + on_chips.value * ticks_per_cycle) + router_.port_ticks(bytes);
    if (Flow* flow = flow_of_[packet.message]) return_credit(message, *flow, received);
  }
}

}  // namespace ipusim::sim
