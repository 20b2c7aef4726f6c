#pragma once

// The commands of the board controller; docs/board.md is the manual.

#include <stdint.h>

namespace ipusim {

/// What the host gets as its first result for `version`. A driver works with no other.
constexpr uint32_t mailbox_protocol = 1;

enum class MailboxCommand : uint32_t {
  /// Gives the protocol, and the firmware's own version.
  version = 1,
  /// Takes a first chip and a count, where 0 means all from there.
  reset_chips,
  /// Trains the links that are down. Gives how many links there are.
  train_links,
  /// Takes a chip << 16 | first tile, and a count. Gives how many tiles failed, and the first one and its bad address.
  test_memory,
  /// Gives the chips' clock and the controller's, in hertz.
  clocks,
  /// Takes a chip. Gives its parity errors and hung tiles, and the host link's errors.
  chip_errors,
  /// Takes a link. Gives its chips as lower << 16 | higher, its LinkState, its retries and its failures.
  link_status,
  /// Takes a link and a number of packets. Gives the cycles taken, the LinkState afterwards, and the retries needed.
  test_link,
};

constexpr uint32_t max_probe_packets = 1 << 16;

/// The controller's memory starts at isa::memory_base, as a tile's does, and its registers at isa::peripheral_base.
constexpr uint32_t board_memory_bytes = 64 << 10;

}  // namespace ipusim
