#pragma once

#include <span>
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
    /// Any tiles of `to`'s chip may take it.
    bool to_all = false;
  };

  explicit PacketRouter(const Machine& machine);

  /// Makes everything free from cycle 0.
  void reset();
  /// Each tile's messages must be next to each other. Links stay booked for later calls.
  /// Throws Trap if a packet needs a link that is down.
  void carry(std::span<const Message> messages);
  /// When a tile's last packet so far has left it or reached it.
  [[nodiscard]] Cycles finish_time(uint32_t tile) const;

  /// When the last packet for all of a chip has reached it.
  [[nodiscard]] Cycles broadcast_time(ChipId chip) const;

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
  struct Packet;

  [[nodiscard]] Ticks ticks_in(int64_t picoseconds) const {
    return machine_.cycles_in(picoseconds).value * ticks_per_cycle;
  }
  [[nodiscard]] Ticks port_ticks(uint32_t bytes) const;
  /// How often the next packet from a chip must be sent again.
  int64_t retries_on(LinkHealth& link, ChipId from) const;

  const Machine& machine_;
  /// Both are by from * chips + to.
  std::vector<Link> links_;
  std::vector<uint32_t> next_hops_;
  std::vector<LinkHealth> health_;
  std::vector<Ports> ports_;
  /// By chip.
  std::vector<Ticks> shared_ports_;
};

}  // namespace ipusim::sim
