#pragma once

// The side bands of what an exchange can reach beyond its chip: flow control and timing. Data goes through TLM sockets.

#include <optional>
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

/// The chips of a sync group all post their messages, the links carry them, and then each chip takes its own.
class LinkControl : public virtual sc_core::sc_interface {
 public:
  /// A tile's messages leave in the order posted, the first at `ready`. Returns where to write the data on the
  /// socket, or nothing if the route has a message already.
  virtual std::optional<uint64_t> post(const LinkRoute& route, uint32_t bytes, Cycles ready) = 0;
  /// Where to read a message's data, if there is one of this size.
  [[nodiscard]] virtual std::optional<uint64_t> find(const LinkRoute& route, uint32_t bytes) const = 0;
  /// When the tile, which may be isa::every_tile, has sent and received all its packets.
  [[nodiscard]] virtual Cycles finish_time(ChipId chip, TileId tile) const = 0;
  /// Drops the messages to a chip.
  virtual void forget(ChipId chip) = 0;
};

/// Streaming memory. Its socket refuses to read bytes that were never written.
class RemoteControl : public virtual sc_core::sc_interface {
 public:
  /// The socket's address for `bytes` at `offset` of a buffer's row. Throws Trap if they do not exist.
  virtual uint64_t locate(ChipId chip, uint32_t buffer, int32_t row, uint32_t offset, uint32_t bytes) = 0;
  /// Books the memory for so many bytes, in whole bursts, from `time`. Returns when the last one has moved.
  virtual Cycles book(ChipId chip, int64_t bytes, Cycles time) = 0;

  static constexpr int chip_shift = 48;
  static uint64_t address_of(ChipId chip, uint64_t offset) { return uint64_t{chip.value} << chip_shift | offset; }
};

}  // namespace ipusim::sim
