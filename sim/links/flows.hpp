#pragma once

#include <span>
#include <string>
#include <vector>

#include "sim/chip/beyond_chip.hpp"
#include "sim/links/packet_router.hpp"
#include "spec/share.hpp"

namespace ipusim::sim {

/// Divides the messages of one release into *clusters* that share no link and no tile's port. Clusters cannot affect
/// each other's times, so threads time them in parallel, and a rank times only those that touch its own chips.
///
/// It works on *flows*, each of which stands for all the messages from one chip to one other, or to one range of chips.
class Flows {
 public:
  Flows(const Machine& machine, const PacketRouter& router);

  /// Returns the number of the message's flow. One chip's messages must come together.
  uint32_t add(const LinkMessage& message);

  /// In a divided system, each rank adds its own messages, and then all the ranks' packed flows to another object, in
  /// the order of the ranks. `add_packed` returns the number of the first that it adds.
  void pack_into(std::string& bytes) const;
  uint32_t add_packed(std::string_view& bytes);

  /// After all flows have been added. It returns the number of clusters.
  uint32_t find_clusters();
  [[nodiscard]] uint32_t cluster_of(uint32_t flow) const { return clusters_[flow]; }
  /// The chips whose tiles' ports may take packets.
  [[nodiscard]] ChipSet receiving_chips() const;
  /// For each cluster, the ranks with a chip that sends, forwards or receives any of its packets, in ascending order.
  [[nodiscard]] std::vector<std::vector<uint32_t>> ranks_of_clusters(const Share& share) const;

 private:
  struct Flow {
    uint32_t from, to, chips;

    friend bool operator==(const Flow&, const Flow&) = default;
  };
  enum Ports : size_t { senders, receivers };

  /// A bit for each tile of a flow's chip that sends some of it, or whose port takes some.
  [[nodiscard]] std::span<uint64_t> tiles_of(size_t flow, Ports ports) {
    return std::span(tiles_).subspan((2 * flow + ports) * words_, words_);
  }
  /// Calls `visit(link, next chip)` for each hop of the flow's packets.
  template <typename Visit>
  void each_hop(const Flow& flow, Visit visit) const;
  uint32_t root_of(uint32_t flow);
  void join_at_ports(Ports ports);

  const PacketRouter& router_;
  size_t words_;
  std::vector<Flow> flows_;
  std::vector<uint64_t> tiles_;
  /// The first flow of the chip whose messages are being added.
  size_t first_of_chip_ = 0;
  /// While they are being found, these are the parents in a forest, whose trees are the clusters.
  std::vector<uint32_t> clusters_;
  uint32_t cluster_count_ = 0;
};

}  // namespace ipusim::sim
