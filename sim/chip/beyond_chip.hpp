#pragma once

// The side bands of what an exchange can reach beyond its chip: flow control and timing. Data goes through TLM sockets.

#include <optional>
#include <span>
#include <systemc>

#include "spec/units.hpp"

namespace ipusim::sim {

/// A stream's item, moved by one exchange.
struct StreamItem {
  ChipId chip;
  uint32_t stream;
  bool to_host;
  bool rest_point;
};

/// The host link's side band for streams: flow control and timing. The data goes through a TLM socket.
class StreamControl : public virtual sc_core::sc_interface {
 public:
  /// Whether the host has supplied the item, or made room for it. If not, the host is told. Throws Trap.
  virtual bool open(const StreamItem& item) = 0;

  /// Whether an open item of a timing-only run has values.
  [[nodiscard]] virtual bool has_values(ChipId chip, uint32_t stream) const = 0;

  /// Ends the transfer of an open item that the tiles were ready for at `time`, and returns when they may go on.
  virtual Cycles close(const StreamItem& item, Cycles time) = 0;

  /// Where an open item's byte is on the data socket.
  static uint64_t address_of(ChipId chip, uint32_t stream, uint32_t offset) {
    return uint64_t{chip.value} << 48 | uint64_t{stream} << 32 | offset;
  }
};

/// What names a message between chips.
struct LinkRoute {
  ChipId from_chip;
  TileId from_tile;
  ChipId to_chip;
  TileId to_tile;
  uint32_t tag;

  friend bool operator==(const LinkRoute&, const LinkRoute&) = default;
};

/// What one descriptor sends over the links. It has a part for each of its routes.
struct LinkMessage {
  /// The route of the first part.
  LinkRoute route;
  uint32_t bytes;
  /// A tile's messages leave in the order posted, and the first at this time.
  Cycles ready;
  /// A message for every tile goes whole to so many consecutive chips.
  uint32_t chips = 1;
  /// Any other is divided equally among so many consecutive tiles of one chip.
  uint32_t tiles = 1;
  /// In a timing-only run, its bytes may be unknown, and then none are moved.
  bool is_known = true;

  [[nodiscard]] uint32_t parts() const { return chips * tiles; }
  [[nodiscard]] uint32_t part_bytes() const { return bytes / tiles; }
  /// Where a part's bytes begin in the message.
  [[nodiscard]] uint32_t offset_of(uint32_t part) const { return part % tiles * part_bytes(); }
  [[nodiscard]] LinkRoute route_of(uint32_t part) const {
    LinkRoute result = route;
    result.to_chip.value += part / tiles;
    result.to_tile.value += part % tiles;
    return result;
  }
};

/// The chips of a sync group all post their messages, the links carry them, and then each chip takes its own.
class LinkControl : public virtual sc_core::sc_interface {
 public:
  struct Delivery {
    /// Where to read the data on the socket.
    uint64_t address;
    /// When a message for every tile has reached this one. It is 0 for others, which `finish_time` covers.
    Cycles arrival;
    bool is_known;
  };

  /// Returns where on the socket to write each part's data, or nothing if one of the routes has a message already.
  /// The result is valid until the next call.
  virtual std::span<const uint64_t> post(const LinkMessage& message) = 0;
  /// The message of this size that was sent on the route, or else the one for every tile of its chip.
  [[nodiscard]] virtual std::optional<Delivery> find(const LinkRoute& route, uint32_t bytes) const = 0;
  /// When the tile has sent all its packets, and received all that were for it alone.
  [[nodiscard]] virtual Cycles finish_time(ChipId chip, TileId tile) const = 0;
  /// Drops the messages to a chip.
  virtual void forget(ChipId chip) = 0;
};

/// Streaming memory. Its socket refuses to read bytes that were never written. Accesses there may be posted, so that
/// several can be in flight: their data must stay where it is until `complete`.
class RemoteControl : public virtual sc_core::sc_interface {
 public:
  /// Whoever makes accesses holds one of these, from before the first until after the booking.
  class Transfer {
   public:
    explicit Transfer(RemoteControl& memory) : memory_(memory) {}
    Transfer(const Transfer&) = delete;
    Transfer& operator=(const Transfer&) = delete;
    ~Transfer() { memory_.end_transfer(); }

   private:
    RemoteControl& memory_;
  };

  /// The socket's address for `bytes` at `offset` of a buffer's row. Throws Trap if they do not exist.
  virtual uint64_t locate(ChipId chip, uint32_t buffer, int32_t row, uint32_t offset, uint32_t bytes) = 0;
  /// In a timing-only run, this takes the place of writing unknown bytes.
  virtual void forget(uint64_t address, uint32_t bytes) = 0;
  /// Finishes the accesses that have been posted. Throws Trap.
  virtual void complete() = 0;
  /// Drops any that have not been finished, whose bytes then count as unwritten, and any time that was not booked.
  virtual void end_transfer() = 0;
  /// Books the memory for so many bytes, in whole bursts, from `time`. Returns when the last one has moved.
  virtual Cycles book(ChipId chip, int64_t bytes, Cycles time) = 0;

  static constexpr int chip_shift = 48;
  static uint64_t address_of(ChipId chip, uint64_t offset) { return uint64_t{chip.value} << chip_shift | offset; }
};

}  // namespace ipusim::sim
