#include "sim/links/link_network.hpp"

#include <tbb/parallel_for_each.h>

#include "sim/base/hash.hpp"
#include "sim/base/transaction.hpp"
#include "sim/base/trap.hpp"
#include "sim/links/flows.hpp"
#include "spec/isa/exchange.hpp"
#include "spec/machine/topology.hpp"

namespace ipusim::sim {
namespace {

constexpr int chip_shift = 48;

}  // namespace

size_t LinkNetwork::RouteHash::operator()(const LinkRoute& route) const {
  return mix_into(mix_into(route.tag, uint64_t{route.to_tile.value} << 32),
                  uint64_t{route.from_chip.value} << 32 | route.from_tile.value);
}

LinkNetwork::LinkNetwork(const sc_core::sc_module_name& name, const Machine& machine)
    : sc_module(name), machine_(machine), router_(machine), inboxes_(machine.chips) {
  data.register_b_transport(this, &LinkNetwork::transport);
}

void LinkNetwork::reset() {
  router_.reset();
  posted_.clear();
  inboxes_ = std::vector<Inbox>(machine_.chips);
}

std::vector<LinkNetwork::Cluster> LinkNetwork::clusters_of(std::vector<LinkMessage> messages) const {
  // Both directions of a link draw on the same injected errors, and the first packet to fail decides the fault.
  if (!router_.flawless()) return {std::move(messages)};
  Flows flows(machine_, router_);
  std::vector<uint32_t> numbers;
  numbers.reserve(messages.size());
  for (const LinkMessage& message : messages) numbers.push_back(flows.add(message));
  std::vector<Cluster> clusters(flows.find_clusters());
  for (size_t i = 0; i < messages.size(); ++i) clusters[flows.cluster_of(numbers[i])].push_back(messages[i]);
  return clusters;
}

void LinkNetwork::carry(Cycles release, Peers* peers) {
  std::vector<LinkMessage> posted = std::exchange(posted_, {});
  const std::vector<Cluster> clusters =
      peers != nullptr ? share_clusters(posted, release, *peers) : clusters_of(std::move(posted));
  if (clusters.size() > 1 && router_.flawless()) {
    tbb::parallel_for_each(clusters.begin(), clusters.end(), [&](const Cluster& cluster) { time(cluster); });
  } else {
    for (const Cluster& cluster : clusters) time(cluster);
  }
}

void LinkNetwork::time(const Cluster& posted) {
  std::vector<PacketRouter::Message> messages;
  messages.reserve(posted.size());
  for (const auto& [route, bytes, ready, chips, tiles, is_known] : posted) {
    const bool to_all = route.to_tile.value == isa::every_tile;
    messages.push_back({.from = number_of(route.from_chip, route.from_tile),
                        .to = number_of(route.to_chip, to_all ? TileId{} : route.to_tile),
                        .bytes = bytes,
                        .ready = ready,
                        .chips = to_all ? chips : 0,
                        .tiles = tiles});
  }
  const PacketRouter::BroadcastTimes times = router_.carry(messages);
  for (uint32_t number = 0; number < posted.size(); ++number) {
    for (uint32_t part = 0; part < messages[number].chips; ++part) {
      const LinkRoute route = posted[number].route_of(part);
      // In a divided system, other devices have the inboxes of their own chips.
      auto& entries = inboxes_[route.to_chip.value].entries;
      if (const auto entry = entries.find(route); entry != entries.end())
        entry->second.arrival = times.of(number, route.to_chip);
    }
  }
}

std::span<std::byte> LinkNetwork::data_of(const LinkRoute& route) {
  Inbox& inbox = inboxes_[route.to_chip.value];
  const Inbox::Entry& entry = inbox.entries.at(route);
  return std::span(inbox.bytes).subspan(entry.address % (uint64_t{1} << chip_shift), entry.bytes);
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

Cycles LinkNetwork::sync_latency(const ChipSet& group) {
  const auto [entry, fresh] = sync_latencies_.try_emplace(group);
  for (ChipId from; fresh && from.value < machine_.chips; ++from.value) {
    for (ChipId to; group[from.value] && to.value < machine_.chips; ++to.value) {
      if (!group[to.value]) continue;
      int64_t time = 0;
      for (ChipId at = from; at != to;) {
        const ChipId next{router_.end_of(router_.first_link(at.value, to.value))};
        time += share_a_group(machine_, std::exchange(at, next), next) ? machine_.sync.hop_latency
                                                                       : machine_.link.gateway_latency;
      }
      entry->second = std::max(entry->second, machine_.cycles_in(time));
    }
  }
  return entry->second;
}

std::optional<uint64_t> LinkNetwork::reserve(const LinkRoute& route, const LinkMessage& message) {
  Inbox& inbox = inboxes_[route.to_chip.value];
  const uint64_t address = uint64_t{route.to_chip.value} << chip_shift | inbox.used;
  if (!inbox.entries.emplace(route, Inbox::Entry{address, message.part_bytes(), message.is_known}).second)
    return std::nullopt;
  if (message.is_known) inbox.used += message.part_bytes();
  inbox.bytes.resize(std::max(inbox.bytes.size(), inbox.used));
  return address;
}

std::span<const uint64_t> LinkNetwork::post(const LinkMessage& message) {
  addresses_.clear();
  for (uint32_t part = 0; part < message.parts(); ++part) {
    const auto address = reserve(message.route_of(part), message);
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
  if (const Inbox::Entry* own = entry_on(route)) return Delivery{own->address, {}, own->is_known};
  LinkRoute shared = route;
  shared.to_tile = TileId{isa::every_tile};
  const Inbox::Entry* entry = entry_on(shared);
  if (entry == nullptr) return std::nullopt;
  return Delivery{entry->address, entry->arrival + router_.latency_on_chips(route.from_tile, route.to_tile),
                  entry->is_known};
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

void LinkNetwork::archive(Archive& archive, bool timing_only) {
  archive(router_);
  for (Inbox& inbox : inboxes_) {
    std::vector<std::pair<LinkRoute, Inbox::Entry>> entries(inbox.entries.begin(), inbox.entries.end());
    archive.sequence(entries, [&](auto& message) {
      auto& [route, entry] = message;
      archive(route.from_chip, route.from_tile, route.to_chip, route.to_tile, route.tag, entry.address, entry.bytes,
              entry.is_known, entry.arrival);
      archive.require(entry.is_known || timing_only);
    });
    inbox.bytes.resize(inbox.used);
    archive(inbox.bytes);
    if (archive.is_reading()) inbox.entries = {entries.begin(), entries.end()};
    inbox.used = inbox.bytes.size();
  }
}

}  // namespace ipusim::sim
