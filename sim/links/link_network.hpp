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
  /// Times the messages posted since the last call.
  void carry();
  /// Before that, in a divided system: every device learns of all the messages, and gets the data for its own chips.
  void share_posted(Peers& peers, uint64_t topic);
  /// What a sync of these chips, as bits, takes beyond the last one's own.
  Cycles sync_latency(uint64_t group);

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
  /// The messages to one chip.
  struct Inbox {
    struct Entry {
      uint64_t address;
      uint32_t bytes;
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
  std::optional<uint64_t> reserve(const LinkRoute& route, uint32_t bytes);
  std::span<std::byte> data_of(const LinkRoute& route);
  void transport(int chip, tlm::tlm_generic_payload& payload, sc_core::sc_time& delay);

  const Machine& machine_;
  PacketRouter router_;
  std::vector<LinkMessage> posted_;
  /// What `post` last returned.
  std::vector<uint64_t> addresses_;
  std::vector<Inbox> inboxes_;
  std::unordered_map<uint64_t, Cycles> sync_latencies_;
};

}  // namespace ipusim::sim
