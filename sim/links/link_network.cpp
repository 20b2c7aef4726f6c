#include "sim/links/link_network.hpp"

#include <xxhash.h>

#include "sim/base/transaction.hpp"
#include "sim/base/trap.hpp"
#include "spec/isa/exchange.hpp"
#include "spec/machine/topology.hpp"
#include "support/bytes.hpp"
#include "support/packing.hpp"

namespace ipusim::sim {
namespace {

constexpr int chip_shift = 48;

}  // namespace

size_t LinkNetwork::RouteHash::operator()(const LinkRoute& route) const { return XXH3_64bits(&route, sizeof(route)); }

LinkNetwork::LinkNetwork(const sc_core::sc_module_name& name, const Machine& machine)
    : sc_module(name), machine_(machine), router_(machine), inboxes_(machine.chips) {
  data.register_b_transport(this, &LinkNetwork::transport);
}

void LinkNetwork::reset() {
  router_.reset();
  posted_.clear();
  inboxes_ = std::vector<Inbox>(machine_.chips);
}

void LinkNetwork::carry() {
  const std::vector<LinkMessage> posted = std::exchange(posted_, {});
  std::vector<PacketRouter::Message> messages;
  messages.reserve(posted.size());
  for (const auto& [route, bytes, ready, chips, tiles] : posted) {
    const bool to_all = route.to_tile.value == isa::every_tile;
    messages.push_back({.from = number_of(route.from_chip, route.from_tile),
                        .to = number_of(route.to_chip, to_all ? TileId{} : route.to_tile),
                        .bytes = bytes,
                        .ready = ready,
                        .chips = to_all ? chips : 0,
                        .tiles = tiles});
  }
  router_.carry(messages);
  for (uint32_t number = 0; number < posted.size(); ++number) {
    for (uint32_t part = 0; part < messages[number].chips; ++part) {
      const LinkRoute route = posted[number].route_of(part);
      // In a divided system, other devices have the inboxes of their own chips.
      auto& entries = inboxes_[route.to_chip.value].entries;
      if (const auto entry = entries.find(route); entry != entries.end())
        entry->second.arrival = router_.broadcast_time(number, route.to_chip);
    }
  }
}

std::span<std::byte> LinkNetwork::data_of(const LinkRoute& route) {
  Inbox& inbox = inboxes_[route.to_chip.value];
  const Inbox::Entry& entry = inbox.entries.at(route);
  return std::span(inbox.bytes).subspan(entry.address % (uint64_t{1} << chip_shift), entry.bytes);
}

void LinkNetwork::share_posted(Peers& peers, uint64_t topic) {
  const Share& share = peers.share();
  Parts parts(share.ranks);
  for (const LinkMessage& message : posted_) {
    for (std::string& part : parts) pack(part, message);
    for (uint32_t i = 0; i < message.parts(); ++i) {
      const LinkRoute route = message.route_of(i);
      if (!share.holds(route.to_chip)) pack_bytes(parts[share.owner_of(route.to_chip)], data_of(route));
    }
  }
  for (ChipId chip; chip.value < machine_.chips; ++chip.value) {
    if (!share.holds(chip)) inboxes_[chip.value] = {};
  }
  parts = peers.exchange(topic, std::move(parts));

  // Ranks are in the order of their chips, so these are in the order that one device would have posted them.
  posted_.clear();
  for (uint32_t rank = 0; rank < share.ranks; ++rank) {
    for (std::string_view rest = parts[rank]; !rest.empty();) {
      const auto& message = posted_.emplace_back(unpack<LinkMessage>(rest));
      for (uint32_t i = 0; rank != share.rank && i < message.parts(); ++i) {
        const LinkRoute route = message.route_of(i);
        if (!share.holds(route.to_chip)) continue;
        reserve(route, message.part_bytes());
        copy_bytes(unpack_bytes(rest, message.part_bytes()), data_of(route));
      }
    }
  }
}

Cycles LinkNetwork::probe(const ChipLink& link, uint32_t packets) {
  std::vector<PacketRouter::Message> messages;
  for (const auto& [from, to] : {std::pair(link.low, link.high), std::pair(link.high, link.low)}) {
    for (uint32_t packet = 0; packet < packets; ++packet) {
      // One tile's port could not fill a link.
      const TileId tile{packet * machine_.chip.tiles / packets};
      messages.push_back(
          {number_of(from, tile), number_of(to, tile), static_cast<uint32_t>(machine_.link.packet_bytes)});
    }
  }
  router_.reset();
  try {
    router_.carry(messages);
  } catch (const Trap&) {
    return {};
  }
  Cycles end;
  for (const PacketRouter::Message& message : messages) end = std::max(end, router_.finish_time(message.to));
  return end;
}

Cycles LinkNetwork::sync_latency(uint64_t group) {
  const auto [entry, fresh] = sync_latencies_.try_emplace(group);
  for (ChipId from; fresh && from.value < machine_.chips; ++from.value) {
    for (ChipId to; to.value < machine_.chips; ++to.value) {
      if ((group >> from.value & group >> to.value & 1) == 0) continue;
      int64_t time = 0;
      for (ChipId at = from; at != to;) {
        const ChipId next = next_hop(machine_, at, to);
        time += share_a_group(machine_, std::exchange(at, next), next) ? machine_.sync.hop_latency
                                                                       : machine_.link.gateway_latency;
      }
      entry->second = std::max(entry->second, machine_.cycles_in(time));
    }
  }
  return entry->second;
}

std::optional<uint64_t> LinkNetwork::reserve(const LinkRoute& route, uint32_t bytes) {
  Inbox& inbox = inboxes_[route.to_chip.value];
  const uint64_t address = uint64_t{route.to_chip.value} << chip_shift | inbox.used;
  if (!inbox.entries.emplace(route, Inbox::Entry{address, bytes}).second) return std::nullopt;
  inbox.used += bytes;
  inbox.bytes.resize(std::max(inbox.bytes.size(), inbox.used));
  return address;
}

std::span<const uint64_t> LinkNetwork::post(const LinkMessage& message) {
  addresses_.clear();
  for (uint32_t part = 0; part < message.parts(); ++part) {
    const auto address = reserve(message.route_of(part), message.part_bytes());
    if (!address) return {};
    addresses_.push_back(*address);
  }
  posted_.push_back(message);
  return addresses_;
}

std::optional<LinkControl::Delivery> LinkNetwork::find(const LinkRoute& route, uint32_t bytes) const {
  const auto& entries = inboxes_[route.to_chip.value].entries;
  const auto entry_on = [&](const LinkRoute& key) {
    const auto entry = entries.find(key);
    return entry != entries.end() && entry->second.bytes == bytes ? &entry->second : nullptr;
  };
  if (const Inbox::Entry* own = entry_on(route)) return Delivery{own->address};
  LinkRoute shared = route;
  shared.to_tile = TileId{isa::every_tile};
  const Inbox::Entry* entry = entry_on(shared);
  if (entry == nullptr) return std::nullopt;
  return Delivery{entry->address, entry->arrival + router_.latency_on_chips(route.from_tile, route.to_tile)};
}

void LinkNetwork::forget(ChipId chip) {
  inboxes_[chip.value].entries.clear();
  inboxes_[chip.value].used = 0;
}

void LinkNetwork::transport(int /*chip*/, tlm::tlm_generic_payload& payload, sc_core::sc_time& /*delay*/) {
  respond(payload, [&](uint64_t address, std::span<std::byte> bytes, bool write) {
    const uint64_t chip = address >> chip_shift;
    return chip < inboxes_.size() && access_storage(inboxes_[chip].bytes, address - (chip << chip_shift), bytes, write);
  });
}

}  // namespace ipusim::sim
