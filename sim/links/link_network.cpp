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
  routes_.clear();
  inboxes_ = std::vector<Inbox>(machine_.chips);
}

void LinkNetwork::carry() {
  router_.carry(posted_);
  posted_.clear();
  routes_.clear();
}

std::span<std::byte> LinkNetwork::data_of(const LinkRoute& route) {
  Inbox& inbox = inboxes_[route.to_chip.value];
  const Inbox::Entry& entry = inbox.entries.at(route);
  return std::span(inbox.bytes).subspan(entry.address % (uint64_t{1} << chip_shift), entry.bytes);
}

void LinkNetwork::share_posted(Peers& peers, uint64_t topic) {
  const Share& share = peers.share();
  Parts parts(share.ranks);
  for (size_t i = 0; i < posted_.size(); ++i) {
    for (std::string& part : parts) pack(part, posted_[i]);
    if (share.holds(routes_[i].to_chip)) continue;
    std::string& part = parts[share.owner_of(routes_[i].to_chip)];
    pack(part, routes_[i]);
    pack_bytes(part, data_of(routes_[i]));
  }
  for (ChipId chip; chip.value < machine_.chips; ++chip.value) {
    if (!share.holds(chip)) inboxes_[chip.value] = {};
  }
  parts = peers.exchange(topic, std::move(parts));

  // Ranks are in the order of their chips, so these are in the order that one device would have posted them.
  std::vector<PacketRouter::Message> all;
  for (uint32_t rank = 0; rank < share.ranks; ++rank) {
    for (std::string_view rest = parts[rank]; !rest.empty();) {
      const auto& message = all.emplace_back(unpack<PacketRouter::Message>(rest));
      if (rank == share.rank || !share.holds(ChipId{message.to / machine_.chip.tiles})) continue;
      const auto route = unpack<LinkRoute>(rest);
      post(route, message.bytes, message.ready);
      copy_bytes(unpack_bytes(rest, message.bytes), data_of(route));
    }
  }
  posted_ = std::move(all);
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

std::optional<uint64_t> LinkNetwork::post(const LinkRoute& route, uint32_t bytes, Cycles ready) {
  Inbox& inbox = inboxes_[route.to_chip.value];
  const uint64_t address = uint64_t{route.to_chip.value} << chip_shift | inbox.used;
  if (!inbox.entries.emplace(route, Inbox::Entry{address, bytes}).second) return std::nullopt;
  inbox.used += bytes;
  inbox.bytes.resize(std::max(inbox.bytes.size(), inbox.used));
  routes_.push_back(route);
  const bool to_all = route.to_tile.value == isa::every_tile;
  posted_.push_back({number_of(route.from_chip, route.from_tile),
                     number_of(route.to_chip, to_all ? TileId{} : route.to_tile), bytes, ready, to_all});
  return address;
}

std::optional<uint64_t> LinkNetwork::find(const LinkRoute& route, uint32_t bytes) const {
  const auto& entries = inboxes_[route.to_chip.value].entries;
  const auto entry = entries.find(route);
  return entry != entries.end() && entry->second.bytes == bytes ? std::optional(entry->second.address) : std::nullopt;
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
