#pragma once

#include <systemc>

#include "spec/units.hpp"

namespace ipusim::sim {

/// A stream's item, moved by one exchange.
struct StreamItem {
  ChipId chip;
  uint32_t stream;
  bool to_host;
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

}  // namespace ipusim::sim
