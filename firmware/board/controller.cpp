// The board controller's firmware: it answers the host's mailbox commands. docs/board.md is the manual.

#include "firmware/board/peripherals.hpp"
#include "spec/mailbox.hpp"
#include "spec/registers/registers.hpp"

namespace ipusim::board {
namespace {

using namespace board_reg;

constexpr uint32_t firmware_version = 1;

/// Whether the condition comes true within twice the longest time that a machine may give a reset or a training.
template <typename Condition>
bool await(Condition condition) {
  constexpr uint32_t patience_us = 2000;
  constexpr uint32_t interval_us = 5;
  for (uint32_t waited = 0; !condition(); waited += interval_us) {
    if (waited >= patience_us) return false;
    write(sleep, interval_us);
  }
  return true;
}

/// Whether there is such a chip or link.
bool select(const Register& selector, const Register& count, uint32_t index) {
  write(selector, index);
  return index < read(count);
}

LinkState state_of_link() { return static_cast<LinkState>(read(link_state)); }

MailboxStatus fail(uint32_t which) {
  write(result_0, which);
  return MailboxStatus::failed;
}

MailboxStatus reset_chips(uint32_t first, uint32_t count) {
  if (first >= read(chips) || count > read(chips) - first) return MailboxStatus::bad_argument;
  const uint32_t end = count == 0 ? read(chips) : first + count;
  for (uint32_t index = first; index < end; ++index) {
    write(chip, index);
    write(chip_reset, 1);
  }
  for (uint32_t index = first; index < end; ++index) {
    write(chip, index);
    if (!await([] { return read(chip_ready) != 0; })) return fail(index);
  }
  return MailboxStatus::done;
}

MailboxStatus train_links() {
  constexpr uint32_t attempts = 3;
  for (uint32_t attempt = 0; attempt < attempts; ++attempt) {
    for (uint32_t index = 0; select(link, links, index); ++index) {
      if (state_of_link() == LinkState::down) write(link_train, 1);
    }
    for (uint32_t index = 0; select(link, links, index); ++index)
      await([] { return state_of_link() != LinkState::training; });
  }
  for (uint32_t index = 0; select(link, links, index); ++index) {
    if (state_of_link() != LinkState::up) return fail(index);
  }
  copy(links, result_0);
  return MailboxStatus::done;
}

/// A pattern and its inverse give each bit both values.
bool tile_fails(uint32_t tile) {
  constexpr uint32_t pattern = 0x55555555;
  write(test_tile, tile);
  write(test_pattern, pattern);
  if (read(test_errors) == 0) write(test_pattern, ~pattern);
  return read(test_errors) != 0;
}

MailboxStatus test_memory(uint32_t selector, uint32_t count) {
  const uint32_t first = selector & 0xffff;
  if (!select(chip, chips, selector >> 16) || first >= read(tiles) || count == 0 || count > read(tiles) - first)
    return MailboxStatus::bad_argument;
  uint32_t failed = 0;
  for (uint32_t tile = first; tile < first + count; ++tile) {
    if (!tile_fails(tile) || failed++ > 0) continue;
    write(result_1, tile);
    copy(test_address, result_2);
  }
  write(result_0, failed);
  return MailboxStatus::done;
}

MailboxStatus test_link(uint32_t index, uint32_t packets) {
  if (!select(link, links, index) || packets == 0 || packets > max_probe_packets) return MailboxStatus::bad_argument;
  const uint32_t retries = read(link_retries);
  write(link_probe, packets);
  copy(link_probe_cycles, result_0);
  copy(link_state, result_1);
  write(result_2, read(link_retries) - retries);
  return MailboxStatus::done;
}

template <typename... Sources>
MailboxStatus report(const Sources&... sources) {
  constexpr const Register* results[] = {&result_0, &result_1, &result_2, &result_3};
  const Register* const* next = results;
  (copy(sources, **next++), ...);
  return MailboxStatus::done;
}

MailboxStatus execute(MailboxCommand request, uint32_t first, uint32_t second) {
  const bool free = read(in_use) == 0;
  switch (request) {
    case MailboxCommand::version:
      write(result_0, mailbox_protocol);
      write(result_1, firmware_version);
      return MailboxStatus::done;
    case MailboxCommand::reset_chips: return free ? reset_chips(first, second) : MailboxStatus::in_use;
    case MailboxCommand::train_links: return free ? train_links() : MailboxStatus::in_use;
    case MailboxCommand::test_memory: return free ? test_memory(first, second) : MailboxStatus::in_use;
    case MailboxCommand::test_link: return free ? test_link(first, second) : MailboxStatus::in_use;
    case MailboxCommand::clocks: return report(chip_clock, board_clock);
    case MailboxCommand::chip_errors:
      return select(chip, chips, first) ? report(parity_errors, hung_tiles, host_link_errors)
                                        : MailboxStatus::bad_argument;
    case MailboxCommand::link_status:
      return select(link, links, first) ? report(link_chips, link_state, link_retries, link_failures)
                                        : MailboxStatus::bad_argument;
  }
  return MailboxStatus::unknown_command;
}

}  // namespace

extern "C" [[noreturn]] void boot() {
  while (true) {
    const auto request = static_cast<MailboxCommand>(read(command));
    write(answer, static_cast<uint32_t>(execute(request, read(argument_0), read(argument_1))));
  }
}

}  // namespace ipusim::board
