#pragma once

/// @file
/// Queries and self-tests that a device's board controller performs. docs/board.md is the manual.

#include <optional>

#include "runtime/device/device.hpp"
#include "spec/machine/topology.hpp"
#include "spec/registers/board.hpp"

namespace ipusim {

/// The board controller's services. Each call takes the device's lease, and throws as Device::check does.
class Board {
 public:
  explicit Board(Device& device) : device_(device) {}

  /// The version of the board's firmware, and the clock frequencies.
  struct Identity {
    uint32_t firmware_version;
    /// The chips' clock, in hertz.
    int64_t chip_clock;
    /// The board controller's clock, in hertz.
    int64_t board_clock;
  };
  Identity identity();

  /// A chip's error counts since the device was switched on.
  struct Errors {
    uint64_t parity_errors;
    uint64_t hung_tiles;
    /// The errors of the host link, which are counted for all chips together.
    uint64_t host_link_errors;
  };
  Errors errors(ChipId chip);

  /// The ends, state and error counts of a link between two chips.
  struct LinkStatus {
    ChipLink chips;
    LinkState state;
    uint64_t retries;
    uint64_t failures;
  };
  /// Returns the status of a link. Links are numbered in the order of `links_of`.
  LinkStatus link(uint32_t index);

  /// A byte of tile memory that failed the memory test.
  struct BadCell {
    TileId tile;
    TileAddress address;
  };
  /// Tests a chip's tile memory, and returns the first bad byte of each tile that has one. The test empties the tiles,
  /// so any engine's variables are saved first.
  std::vector<BadCell> test_memory(ChipId chip);

  /// The result of `test_link`.
  struct LinkTest {
    /// How long the test took. It is zero if the link was down, or went down.
    Cycles time;
    uint64_t retries;
  };
  /// Tests a link by sending `packets` full packets in each direction. Any engine's variables are saved first.
  LinkTest test_link(uint32_t index, uint32_t packets);

 private:
  using Results = std::array<uint64_t, 4>;

  Results ask(const driver::MailboxRequest& request);
  /// For a command that needs the device idle and empty. `cycles` is roughly what it should take.
  Results test(driver::MailboxRequest request, Cycles cycles);
  Results send(const driver::MailboxRequest& request);

  Device& device_;
};

}  // namespace ipusim
