#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "spec/machine/machine.hpp"
#include "spec/machine/topology.hpp"
#include "spec/registers/board.hpp"

namespace ipusim::sim {

struct LinkHealth {
  ChipLink chips;
  LinkState state = LinkState::up;
  /// The next so many packets arrive damaged.
  int64_t errors_to_come = 0;
  /// The next so many trainings come to nothing.
  int64_t trainings_to_fail = 0;
  uint64_t retries = 0;
  uint64_t failures = 0;

  void fail() {
    if (state == LinkState::up) ++failures;
    state = LinkState::down;
    errors_to_come = 0;
  }
};

/// The timing of traffic between chips. Messages are cut into packets, which each link carries one at a time, first
/// come first served, in order of (time, source chip, tile). A chip on the way forwards a packet once it has all of it.
class PacketRouter {
 public:
  /// Tiles are numbered chip * chip.tiles + tile.
  struct Message {
    uint32_t from;
    uint32_t to;
    uint32_t bytes;
    /// For a tile's first message. The others follow it.
    Cycles ready;
    /// Unless this is 0, any tiles of so many consecutive chips, from that of `to`, may take the message.
    uint32_t chips = 0;
    /// So many consecutive tiles, from `to`, each take an equal part.
    uint32_t tiles = 1;
  };

  explicit PacketRouter(const Machine& machine);

  /// Makes everything free from cycle 0.
  void reset();
  /// Each tile's messages must be next to each other. Links stay booked for later calls.
  /// Throws Trap if a packet needs a link that is down.
  void carry(std::span<const Message> messages);
  /// When a tile's last packet so far has left it or reached it.
  [[nodiscard]] Cycles finish_time(uint32_t tile) const;

  /// When a message of the last `carry` that any tiles may take was whole on one of its chips.
  [[nodiscard]] Cycles broadcast_time(uint32_t message, ChipId chip) const;
  /// What the places of two tiles on their chips add to a packet's latency. The links are beside tile 0.
  [[nodiscard]] Cycles latency_on_chips(TileId from, TileId to) const;

  /// In the order of `links_of`.
  [[nodiscard]] std::span<LinkHealth> health() { return health_; }

 private:
  /// A packet lasts no whole number of cycles on a link, so times here are in fractions of one.
  using Ticks = int64_t;
  static constexpr Ticks ticks_per_cycle = 1024;

  struct Link {
    Ticks latency = 0;
    double ticks_per_byte = 0;
    Ticks free = 0;
    /// Its place in `health_`.
    size_t number = 0;
  };
  struct Ports {
    Ticks sent = 0;
    Ticks received = 0;
  };
  class Flight;

  [[nodiscard]] Ticks ticks_in(int64_t picoseconds) const {
    return machine_.cycles_in(picoseconds).value * ticks_per_cycle;
  }
  [[nodiscard]] Ticks port_ticks(uint32_t bytes) const;
  /// How often the next packet from a chip must be sent again.
  int64_t retries_on(LinkHealth& link, ChipId from) const;

  /// Books a link for a packet that is ready at `time`, and returns when the packet has left.
  Ticks send(uint32_t chip, uint32_t next, uint32_t bytes, Ticks time);
  [[nodiscard]] uint32_t next_chip(uint32_t from, uint32_t to) const { return next_hops_[from * machine_.chips + to]; }
  [[nodiscard]] Link& link_between(uint32_t from, uint32_t to) { return links_[from * machine_.chips + to]; }

  const Machine& machine_;
  /// The least time for which a packet holds a link, however short it is.
  Ticks least_packet_ticks_;
  /// Both are by from * chips + to.
  std::vector<Link> links_;
  std::vector<uint32_t> next_hops_;
  std::vector<LinkHealth> health_;
  std::vector<Ports> ports_;
  /// What `broadcast_time` gives, by message * max_chips + chip.
  std::unordered_map<uint64_t, Ticks> broadcast_times_;
};

}  // namespace ipusim::sim
