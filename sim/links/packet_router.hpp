#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "spec/machine/machine.hpp"
#include "spec/machine/topology.hpp"
#include "spec/registers/board.hpp"
#include "spec/share.hpp"
#include "support/archive.hpp"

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

  /// When each message that any tiles may take was whole on each of its chips.
  class BroadcastTimes {
   public:
    [[nodiscard]] Cycles of(uint32_t message, ChipId chip) const;

   private:
    friend PacketRouter;
    /// By message * max_chips + chip.
    std::unordered_map<uint64_t, int64_t> ticks_;
  };

  explicit PacketRouter(const Machine& machine);

  /// Makes everything free from cycle 0.
  void reset();
  /// Each tile's messages must be next to each other. Links stay booked for later calls. If the links are `flawless`,
  /// calls for messages that share no link and no tile's port may run in parallel.
  /// Throws Trap if a packet needs a link that is down.
  BroadcastTimes carry(std::span<const Message> messages);
  /// Whether all links are up, and will damage no packet.
  [[nodiscard]] bool flawless() const;
  /// When a tile's last packet so far has left it or reached it.
  [[nodiscard]] Cycles finish_time(uint32_t tile) const;

  /// Each direction of a link has a number. `first_link` takes two different chips.
  [[nodiscard]] size_t directed_links() const { return links_.size(); }
  [[nodiscard]] uint32_t first_link(uint32_t from, uint32_t to) const {
    return first_links_[from * machine_.chips + to];
  }
  [[nodiscard]] uint32_t end_of(uint32_t link) const { return links_[link].to; }

  /// In a divided system: what is booked beyond `time` of the links that this rank keeps, and of the ports of its chips
  /// among `receivers`. Other ranks must add that before they time packets there.
  void pack_bookings(const Share& share, const ChipSet& receivers, Cycles time, std::string& bytes) const;
  void add_bookings(std::string_view& bytes);

  /// What the places of two tiles on their chips add to a packet's latency. The links are beside tile 0.
  [[nodiscard]] Cycles latency_on_chips(TileId from, TileId to) const;

  /// It has the bookings, and the links' health.
  void archive(Archive& archive);

  /// In the order of `links_of`.
  [[nodiscard]] std::span<LinkHealth> health() { return health_; }

 private:
  /// A packet lasts no whole number of cycles on a link, so times here are in fractions of one.
  using Ticks = int64_t;
  static constexpr Ticks ticks_per_cycle = 1024;

  struct Link {
    uint32_t from, to;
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
  /// Until when a link, or a tile's receiving port, is taken.
  struct Booking {
    bool is_link;
    uint32_t number;
    Ticks until;
  };
  class Flight;

  [[nodiscard]] Ticks ticks_in(int64_t picoseconds) const {
    return machine_.cycles_in(picoseconds).value * ticks_per_cycle;
  }
  [[nodiscard]] Ticks port_ticks(uint32_t bytes) const;
  /// How often the next packet from a chip must be sent again.
  int64_t retries_on(LinkHealth& link, ChipId from) const;

  /// Books a link for a packet that is ready at `time`, and returns when the packet has left.
  Ticks send(Link& link, uint32_t bytes, Ticks time);

  const Machine& machine_;
  /// The least time for which a packet holds a link, however short it is.
  Ticks least_packet_ticks_;
  std::vector<Link> links_;
  /// By from * chips + to.
  std::vector<uint16_t> first_links_;
  std::vector<LinkHealth> health_;
  std::vector<Ports> ports_;
};

}  // namespace ipusim::sim
