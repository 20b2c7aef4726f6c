#pragma once

#include <optional>

#include "runtime/device/device.hpp"
#include "spec/machine/topology.hpp"
#include "spec/registers/board.hpp"

namespace ipusim {

/// The board controller's services. Each call takes the device's lease, and throws as Device::check does.
class Board {
 public:
  explicit Board(Device& device) : device_(device) {}

  struct Identity {
    uint32_t firmware_version;
    /// In hertz.
    int64_t chip_clock;
    int64_t board_clock;
  };
  Identity identity();

  /// Since the device was switched on.
  struct Errors {
    uint64_t parity_errors;
    uint64_t hung_tiles;
    /// Of all chips.
    uint64_t host_link_errors;
  };
  Errors errors(ChipId chip);

  struct LinkStatus {
    ChipLink chips;
    LinkState state;
    uint64_t retries;
    uint64_t failures;
  };
  /// In the order of `links_of`.
  LinkStatus link(uint32_t index);

  struct BadCell {
    TileId tile;
    TileAddress address;
  };
  /// The first bad byte of each tile that has one. Any engine's variables are saved first, as the test empties the
  /// tiles.
  std::vector<BadCell> test_memory(ChipId chip);

  struct LinkTest {
    /// Zero if the link is down, or went down.
    Cycles time;
    uint64_t retries;
  };
  /// Sends so many full packets each way.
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
