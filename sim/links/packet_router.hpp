#pragma once

#include <span>
#include <vector>

#include "spec/machine/machine.hpp"

namespace ipusim::sim {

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
  void carry(std::span<const Message> messages);
  /// When a tile's last packet so far has left it or reached it.
  [[nodiscard]] Cycles finish_time(uint32_t tile) const;

  /// When the last packet for all of a chip has reached it.
  [[nodiscard]] Cycles broadcast_time(ChipId chip) const;

 private:
  /// A packet lasts no whole number of cycles on a link, so times here are in fractions of one.
  using Ticks = int64_t;
  static constexpr Ticks ticks_per_cycle = 1024;

  struct Link {
    Ticks latency = 0;
    double ticks_per_byte = 0;
    Ticks free = 0;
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

  const Machine& machine_;
  /// Both are by from * chips + to.
  std::vector<Link> links_;
  std::vector<uint32_t> next_hops_;
  std::vector<Ports> ports_;
  /// By chip.
  std::vector<Ticks> shared_ports_;
};

}  // namespace ipusim::sim
