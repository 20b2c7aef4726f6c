// Generated from spec/registers/board.rdl by tools/scripts/generate_registers.py. Do not edit.
// clang-format off
#pragma once

#include "spec/registers/register.hpp"

namespace ipusim {

enum class LinkState : uint8_t {
  down = 0,
  training = 1,
  up = 2,
};

inline constexpr Enumerator link_state_values[] = {
    {"down", "Untrained, or failed."},
    {"training", "It will be up when the training time has passed."},
    {"up", "It carries traffic."},
};

constexpr Enumerator describe(LinkState value) {
  const auto index = static_cast<uint8_t>(value);
  return index < 3 ? link_state_values[index] : Enumerator{"unknown", ""};
}

namespace board_reg {

/// The host's command. Reading it waits until there is one that has no answer.
inline constexpr Register command{"COMMAND", 0x0, RegisterAccess::read_only, 0x0, 0xffffffffffffffff, false};
/// Its first argument.
inline constexpr Register argument_0{"ARGUMENT_0", 0x8, RegisterAccess::read_only, 0x0, 0xffffffffffffffff, false};
/// Its second.
inline constexpr Register argument_1{"ARGUMENT_1", 0x10, RegisterAccess::read_only, 0x0, 0xffffffffffffffff, false};
/// What the host will read as MAILBOX_RESULT_0. A command zeroes all four.
inline constexpr Register result_0{"RESULT_0", 0x18, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// The second result.
inline constexpr Register result_1{"RESULT_1", 0x20, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// The third.
inline constexpr Register result_2{"RESULT_2", 0x28, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// The fourth.
inline constexpr Register result_3{"RESULT_3", 0x30, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// Sets MAILBOX_STATUS and the results, and interrupts the host.
inline constexpr Register answer{"ANSWER", 0x38, RegisterAccess::write_only, 0x0, 0xffffffffffffffff};
/// Stops the controller for this many microseconds, at most a million.
inline constexpr Register sleep{"SLEEP", 0x40, RegisterAccess::write_only, 0x0, 0xffffffffffffffff};
/// 1 unless STATE is idle and no DMA list is under way.
inline constexpr Register in_use{"IN_USE", 0x48, RegisterAccess::read_only, 0x0, 0xffffffffffffffff, false};
/// How many chips there are.
inline constexpr Register chips{"CHIPS", 0x80, RegisterAccess::read_only, 0x0, 0xffffffffffffffff, false};
/// How many tiles each has.
inline constexpr Register tiles{"TILES", 0x88, RegisterAccess::read_only, 0x0, 0xffffffffffffffff, false};
/// How many links join them.
inline constexpr Register links{"LINKS", 0x90, RegisterAccess::read_only, 0x0, 0xffffffffffffffff, false};
/// The chips' clock, in hertz.
inline constexpr Register chip_clock{"CHIP_CLOCK", 0x98, RegisterAccess::read_only, 0x0, 0xffffffffffffffff, false};
/// The controller's.
inline constexpr Register board_clock{"BOARD_CLOCK", 0xa0, RegisterAccess::read_only, 0x0, 0xffffffffffffffff, false};
/// The chip that the registers of this group apply to.
inline constexpr Register chip{"CHIP", 0x100, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// Zeroes its memory, frees its hung tiles, and holds it in reset until its clock is steady.
inline constexpr Register chip_reset{"CHIP_RESET", 0x108, RegisterAccess::write_only, 0x0, 0xffffffffffffffff};
/// 1 once it is out of reset.
inline constexpr Register chip_ready{"CHIP_READY", 0x110, RegisterAccess::read_only, 0x0, 0xffffffffffffffff, false};
/// How many errors of its memory have been found.
inline constexpr Register parity_errors{"PARITY_ERRORS", 0x118, RegisterAccess::read_only, 0x0, 0xffffffffffffffff, false};
/// How often its watchdog has fired.
inline constexpr Register hung_tiles{"HUNG_TILES", 0x120, RegisterAccess::read_only, 0x0, 0xffffffffffffffff, false};
/// How many accesses to host memory have failed on the way, for all chips together.
inline constexpr Register host_link_errors{"HOST_LINK_ERRORS", 0x128, RegisterAccess::read_only, 0x0, 0xffffffffffffffff, false};
/// The tile of the chip whose memory is to be tested.
inline constexpr Register test_tile{"TEST_TILE", 0x130, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// Writes each word with its address XOR this, reads all back, and leaves zeros. Takes a cycle for each access.
inline constexpr Register test_pattern{"TEST_PATTERN", 0x138, RegisterAccess::write_only, 0x0, 0xffffffffffffffff};
/// How many words differed.
inline constexpr Register test_errors{"TEST_ERRORS", 0x140, RegisterAccess::read_only, 0x0, 0xffffffffffffffff, false};
/// The address of the first byte that did.
inline constexpr Register test_address{"TEST_ADDRESS", 0x148, RegisterAccess::read_only, 0x0, 0xffffffffffffffff, false};
/// The link that the registers of this group apply to.
inline constexpr Register link{"LINK", 0x180, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// The chips that it joins, as lower << 16 | higher.
inline constexpr Register link_chips{"LINK_CHIPS", 0x188, RegisterAccess::read_only, 0x0, 0xffffffffffffffff, false};
/// Trains it.
inline constexpr Register link_train{"LINK_TRAIN", 0x190, RegisterAccess::write_only, 0x0, 0xffffffffffffffff};
/// Whether it carries traffic.
inline constexpr Register link_state{"LINK_STATE", 0x198, RegisterAccess::read_only, 0x0, 0xff, false};
/// How many packets it has sent again.
inline constexpr Register link_retries{"LINK_RETRIES", 0x1a0, RegisterAccess::read_only, 0x0, 0xffffffffffffffff, false};
/// How often it has gone down.
inline constexpr Register link_failures{"LINK_FAILURES", 0x1a8, RegisterAccess::read_only, 0x0, 0xffffffffffffffff, false};
/// Sends this many full packets each way, at most 65,536, and waits for them.
inline constexpr Register link_probe{"LINK_PROBE", 0x1b0, RegisterAccess::write_only, 0x0, 0xffffffffffffffff};
/// The chip cycles that those took.
inline constexpr Register link_probe_cycles{"LINK_PROBE_CYCLES", 0x1b8, RegisterAccess::read_only, 0x0, 0xffffffffffffffff, false};

/// In order of offset.
inline constexpr Register all[] = {
    command,
    argument_0,
    argument_1,
    result_0,
    result_1,
    result_2,
    result_3,
    answer,
    sleep,
    in_use,
    chips,
    tiles,
    links,
    chip_clock,
    board_clock,
    chip,
    chip_reset,
    chip_ready,
    parity_errors,
    hung_tiles,
    host_link_errors,
    test_tile,
    test_pattern,
    test_errors,
    test_address,
    link,
    link_chips,
    link_train,
    link_state,
    link_retries,
    link_failures,
    link_probe,
    link_probe_cycles,
};

}  // namespace board_reg
}  // namespace ipusim
