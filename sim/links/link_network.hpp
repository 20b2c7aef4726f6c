#pragma once

#include <tlm_utils/multi_passthrough_target_socket.h>

#include <unordered_map>

#include "sim/chip/beyond_chip.hpp"
#include "sim/links/packet_router.hpp"
#include "sim/links/peers.hpp"
#include "spec/isa/exchange.hpp"

namespace ipusim::sim {

/// The links between all chips, and the wires of their syncs.
class LinkNetwork : public sc_core::sc_module, public LinkControl {
 public:
  /// From each chip, at the addresses that `post` and `find` give.
  tlm_utils::multi_passthrough_target_socket_optional<LinkNetwork> data{"data"};

  LinkNetwork(const sc_core::sc_module_name& name, const Machine& machine);

  void reset();
  /// It has the messages that have yet to be received. None may be waiting to be carried.
  void archive(Archive& archive, bool timing_only);
  /// Times the messages posted since the last call, none of which is ready before `release`. In a divided system, all
  /// the ranks call it together, and each gets the times and the data that its own chips need.
  void carry(Cycles release, Peers* peers);
  /// What a sync of these chips takes beyond the last one's own.
  Cycles sync_latency(const ChipSet& group);

  [[nodiscard]] std::span<LinkHealth> health() { return router_.health(); }
  /// While no tile runs: sends full packets both ways over a link, and returns when the last arrives, or 0 if it fails.
  Cycles probe(const ChipLink& link, uint32_t packets);

  std::span<const uint64_t> post(const LinkMessage& message) override;
  [[nodiscard]] std::optional<Delivery> find(const LinkRoute& route, uint32_t bytes) const override;
  [[nodiscard]] Cycles finish_time(ChipId chip, TileId tile) const override {
    return router_.finish_time(number_of(chip, tile));
  }
  void forget(ChipId chip) override;

 private:
  struct RouteHash {
    size_t operator()(const LinkRoute& route) const;
  };
  /// Messages that share no link and no tile's port with any others, in the order in which one device would post them.
  using Cluster = std::vector<LinkMessage>;
  /// The messages to one chip.
  struct Inbox {
    struct Entry {
      uint64_t address;
      uint32_t bytes;
      bool is_known;
      /// When a message for every tile is whole on the chip.
      Cycles arrival;
    };
    std::unordered_map<LinkRoute, Entry, RouteHash> entries;
    std::vector<std::byte> bytes;
    size_t used = 0;
  };

  [[nodiscard]] uint32_t number_of(ChipId chip, TileId tile) const {
    return chip.value * machine_.chip.tiles + tile.value;
  }
  /// Makes room in the inbox, and returns its address, or nothing if the route has a message already.
  std::optional<uint64_t> reserve(const LinkRoute& route, const LinkMessage& message);
  std::span<std::byte> data_of(const LinkRoute& route);
  [[nodiscard]] std::vector<Cluster> clusters_of(std::vector<LinkMessage> messages) const;
  /// Returns the clusters that touch this rank's chips, and fills those chips' inboxes.
  std::vector<Cluster> share_clusters(std::span<const LinkMessage> messages, Cycles release, Peers& peers);
  void pack_message(const LinkMessage& message, const Share& share, uint32_t rank, std::string& bytes);
  LinkMessage unpack_message(const Share& share, std::string_view& bytes);
  void time(const Cluster& cluster);
  void transport(int chip, tlm::tlm_generic_payload& payload, sc_core::sc_time& delay);

  const Machine& machine_;
  PacketRouter router_;
  std::vector<LinkMessage> posted_;
  /// What `post` last returned.
  std::vector<uint64_t> addresses_;
  std::vector<Inbox> inboxes_;
  std::unordered_map<ChipSet, Cycles> sync_latencies_;
};

}  // namespace ipusim::sim
