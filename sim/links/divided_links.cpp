// How the ranks of a divided system share the traffic on its links. They first tell each other their flows, from which
// all find the same clusters. A message then goes only to the ranks that its cluster touches, and its bytes only to
// those that receive it.

#include "sim/links/flows.hpp"
#include "sim/links/link_network.hpp"
#include "support/bytes.hpp"
#include "support/packing.hpp"

namespace ipusim::sim {

void LinkNetwork::pack_message(const LinkMessage& message, const Share& share, uint32_t rank, std::string& bytes) {
  pack(bytes, message);
  for (uint32_t part = 0; message.is_known && part < message.parts(); ++part) {
    const LinkRoute route = message.route_of(part);
    if (share.owner_of(route.to_chip) == rank) pack_bytes(bytes, data_of(route));
  }
}

LinkMessage LinkNetwork::unpack_message(const Share& share, std::string_view& bytes) {
  const auto message = unpack<LinkMessage>(bytes);
  for (uint32_t part = 0; part < message.parts(); ++part) {
    const LinkRoute route = message.route_of(part);
    if (!share.holds(route.to_chip)) continue;
    reserve(route, message);
    if (message.is_known) copy_bytes(unpack_bytes(bytes, message.part_bytes()), data_of(route));
  }
  return message;
}

std::vector<LinkNetwork::Cluster> LinkNetwork::share_clusters(std::span<const LinkMessage> messages, Cycles release,
                                                              Peers& peers) {
  const Share& share = peers.share();
  // The complement keeps this topic apart from the next.
  const auto topic = static_cast<uint64_t>(release.value);
  Flows own(machine_, router_), all(machine_, router_);
  std::vector<uint32_t> flows;
  flows.reserve(messages.size());
  for (const LinkMessage& message : messages) flows.push_back(own.add(message));
  std::string packed;
  own.pack_into(packed);
  Parts parts = peers.exchange(~topic, Parts(share.ranks, packed));
  uint32_t first_flow = 0;
  for (uint32_t rank = 0; rank < share.ranks; ++rank) {
    std::string_view bytes = parts[rank];
    const uint32_t first = all.add_packed(bytes);
    if (rank == share.rank) first_flow = first;
  }
  std::vector<Cluster> clusters(all.find_clusters());
  const std::vector<std::vector<uint32_t>> ranks = all.ranks_of_clusters(share);

  parts.assign(share.ranks, {});
  if (std::ranges::any_of(ranks, [](const auto& touched) { return touched.size() > 1; })) {
    std::string bookings;
    router_.pack_bookings(share, all.receiving_chips(), release, bookings);
    parts.assign(share.ranks, bookings);
    for (size_t i = 0; i < messages.size(); ++i) {
      const uint32_t cluster = all.cluster_of(first_flow + flows[i]);
      for (const uint32_t rank : ranks[cluster]) {
        if (rank == share.rank) continue;
        pack(parts[rank], cluster);
        pack_message(messages[i], share, rank, parts[rank]);
      }
    }
    for (ChipId chip; chip.value < machine_.chips; ++chip.value) {
      if (!share.holds(chip) && !inboxes_[chip.value].entries.empty()) inboxes_[chip.value] = {};
    }
    parts = peers.exchange(topic, std::move(parts));
  }

  // Ranks are in the order of their chips, so these are in the order in which one device would have posted them.
  for (uint32_t rank = 0; rank < share.ranks; ++rank) {
    std::string_view bytes = parts[rank];
    if (!bytes.empty()) router_.add_bookings(bytes);
    while (!bytes.empty()) {
      Cluster& cluster = clusters.at(unpack<uint32_t>(bytes));
      cluster.push_back(unpack_message(share, bytes));
    }
    for (size_t i = 0; rank == share.rank && i < messages.size(); ++i)
      clusters[all.cluster_of(first_flow + flows[i])].push_back(messages[i]);
  }
  std::erase_if(clusters, [](const Cluster& cluster) { return cluster.empty(); });
  return clusters;
}

}  // namespace ipusim::sim
