#pragma once

#include <queue>

#include "sim/links/packet_router.hpp"

namespace ipusim::sim {

/// The packets of one call of `PacketRouter::carry`, followed in order of time from their senders to their receivers.
class PacketRouter::Flight {
 public:
  Flight(PacketRouter& router, std::span<const Message> messages);

  /// Returns what BroadcastTimes holds. Throws Trap if a packet needs a link that is down.
  std::unordered_map<uint64_t, Ticks> run();

 private:
  enum class Stage : uint8_t { needs_credit, may_leave, has_left };

  /// One copy of a packet, which any of the chips on its way may take.
  struct Copy {
    uint32_t destination;
    /// The chips that take it.
    ChipSet serves;
  };

  struct Packet {
    /// When it is whole on `chip`.
    Ticks time;
    uint32_t message;
    /// The place of its first byte in the message.
    uint32_t offset;
    uint16_t chip;
    Stage stage;
    /// That of this copy.
    uint16_t destination;

    friend auto operator<=>(const Packet&, const Packet&) = default;
  };

  /// The packets from one chip to one tile. Each needs a credit, which the tile returns when it has taken the packet.
  struct Flow {
    int64_t unused_credits;
    /// When each returned credit is back at the source.
    std::queue<Ticks> returned;
    std::queue<Packet> waiting;
  };

  [[nodiscard]] uint32_t chip_of(uint32_t tile) const { return tile / static_cast<uint32_t>(machine_.chip.tiles); }
  [[nodiscard]] uint32_t bytes_at(uint32_t message, uint32_t offset) const;
  [[nodiscard]] uint64_t flow_key(const Message& message) const;
  void find_flows();
  [[nodiscard]] std::vector<Copy> copies_of(const Message& message) const;

  void launch(uint32_t message, uint32_t offset, Ticks time);
  void claim_credit(Packet packet);
  void return_credit(const Message& message, Flow& flow, Ticks time);
  void leave(const Packet& packet);
  /// Delivers the packet if its chip takes it, and sends it on if it has further to go. Returns when it has left.
  Ticks pass(const Packet& packet);
  [[nodiscard]] bool is_taken_here(const Packet& packet) const;
  void deliver(const Packet& packet);

  PacketRouter& router_;
  const Machine& machine_;
  std::span<const Message> messages_;
  Ticks entry_latency_;
  std::priority_queue<Packet, std::vector<Packet>, std::greater<>> packets_;
  /// Only the flows that have more packets than credits are here, by `flow_key`.
  std::unordered_map<uint64_t, Flow> flows_;
  /// Each message's entry in `flows_`, or null.
  std::vector<Flow*> flow_of_;
  /// The copies of each message that any tiles may take, by its number.
  std::unordered_map<uint32_t, std::vector<Copy>> copies_;
  std::unordered_map<uint64_t, Ticks> broadcast_times_;
};

}  // namespace ipusim::sim
