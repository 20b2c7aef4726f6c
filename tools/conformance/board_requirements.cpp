#include <cstring>

#include "spec/machine/topology.hpp"
#include "spec/registers/board.hpp"
#include "tools/conformance/rig.hpp"

namespace ipusim::conformance {
namespace {

using enum MailboxCommand;

uint64_t all_chips(const Rig& rig) { return ~uint64_t{0} >> (64 - std::min<int64_t>(rig.machine().chips, 64)); }

void expect_refusal(Rig& rig, MailboxStatus status, MailboxCommand command, uint32_t first = 0, uint32_t second = 0) {
  expect("mailbox", rig.try_mailbox(command, first, second), IPUSIM_DRIVER_BOARD_REFUSED);
  expect("its status", rig.reply.status, status);
}

/// With one byte changed, the driver must not take the device for an IPU.
void expect_rejected(Rig& rig, pci::Region region, uint64_t offset) {
  rig.disguise = [=](pci::Region read, uint64_t start, std::span<std::byte> bytes) {
    if (read == region && offset - start < bytes.size()) bytes[offset - start] ^= std::byte{0x40};
  };
  expect("attach", rig.try_attach(), IPUSIM_DRIVER_WRONG_DEVICE);
}

void add_start_up(const Group& add) {
  add("chips_begin_in_reset", [](Rig& rig) {
    rig.enable();
    rig.expect_register(reg::chips_ready, 0);
    rig.expect_register(reg::links_down, links_of(rig.machine()).size());
  });
  add("dma_needs_a_chip_reset", [](Rig& rig) {
    rig.enable();
    rig.place(std::array{DmaDescriptor{rig.data.address, free_address, 4, DmaKind::to_tiles, 0, 0, 1}});
    rig.write(reg::dma_list, rig.list_address());
    rig.write(reg::dma_start, 1);
    rig.await_interrupt(reg::interrupts_dma_error);
    rig.expect_register(reg::fault_cause, FaultCause::bad_command);
    rig.expect_broken(ProtocolRule::reset_chips_first);
  });
  add("start_needs_a_chip_reset", [](Rig& rig) {
    rig.enable();
    rig.write(reg::active_chips, 1);
    rig.write(reg::active_tiles, 1);
    rig.write(reg::control, reg::control_start);
    rig.expect_register(reg::fault_cause, FaultCause::bad_command);
    rig.expect_broken(ProtocolRule::reset_chips_first);
  });
  add("link_traffic_needs_training", [](Rig& rig) {
    rig.need_chips(2);
    rig.attach();
    rig.reset_function();
    rig.enable();
    rig.recover(IPUSIM_IPU_RESET);
    rig.load(2);
    rig.start(word_for(Task::cross_link));
    rig.await_state(DeviceState::faulted);
    rig.expect_fault(FaultCause::link_down);
    rig.expect_broken(ProtocolRule::train_links_first);
  });
  add("attach_enables_the_function", [](Rig& rig) {
    rig.reset_function();
    rig.attach();
    constexpr uint16_t needed = pci::command_memory | pci::command_bus_master;
    expect("the command register", rig.read(pci::Region::config, pci::command_offset, 2) & needed, needed);
    expect("MSI-X's control", rig.read(pci::Region::config, pci::msix_control_offset, 2), pci::msix_enable);
    expect("the vector's mask", rig.read(pci::Region::msix, pci::vector_control_offset, 4), 0);
  });
  add("attach_resets_the_chips", [](Rig& rig) {
    rig.attach();
    rig.expect_register(reg::chips_ready, all_chips(rig));
    rig.expect_working();
  });
  add("attach_trains_the_links", [](Rig& rig) {
    rig.need_chips(2);
    rig.attach();
    rig.expect_register(reg::links_down, 0);
    rig.expect_working(2);
  });
  add("attach_restarts_a_hung_controller", [](Rig& rig) {
    rig.inject("{kind: mailbox_timeout, event: now}");
    rig.attach();
    rig.expect_working();
  });
  add("attach_empties_streaming_memory", [](Rig& rig) {
    rig.need_streaming_memory();
    rig.attach();
    rig.transfer({{rig.data.address, 0, 1, DmaKind::to_remote}});
    rig.attach();
    expect("reading it", rig.try_transfer({{rig.data.address, 0, 1, DmaKind::from_remote}}), IPUSIM_DRIVER_FAULTED);
  });
  add("attach_rejects_another_device", [](Rig& rig) { expect_rejected(rig, pci::Region::config, 2); });
  add("attach_rejects_another_register_map",
      [](Rig& rig) { expect_rejected(rig, pci::Region::registers, reg::version.offset); });
  add("attach_rejects_another_protocol",
      [](Rig& rig) { expect_rejected(rig, pci::Region::registers, reg::mailbox_result_0.offset); });
}

void add_commands(const Group& add) {
  add("version", [](Rig& rig) {
    rig.attach();
    expect("the protocol", rig.mailbox(version)[0], mailbox_protocol);
  });
  add("clocks", [](Rig& rig) {
    rig.attach();
    const auto results = rig.mailbox(clocks);
    expect("the chips' clock", results[0], rig.machine().chip.clock);
    expect("the controller's clock", results[1], rig.machine().board.clock);
  });
  add("unknown_command", [](Rig& rig) {
    rig.attach();
    expect_refusal(rig, MailboxStatus::unknown_command, MailboxCommand{0x7fff});
    rig.mailbox(version);
  });
  add("bad_arguments", [](Rig& rig) {
    rig.attach();
    const auto chips = static_cast<uint32_t>(rig.machine().chips);
    expect_refusal(rig, MailboxStatus::bad_argument, reset_chips, chips, 1);
    expect_refusal(rig, MailboxStatus::bad_argument, reset_chips, 0, chips + 1);
    expect_refusal(rig, MailboxStatus::bad_argument, test_memory, rig.last_tile(), 2);
    expect_refusal(rig, MailboxStatus::bad_argument, chip_errors, chips);
    expect_refusal(rig, MailboxStatus::bad_argument, link_status, links_of(rig.machine()).size());
  });
  add("resets_and_tests_need_an_idle_device", [](Rig& rig) {
    rig.boot();
    for (const MailboxCommand command : {reset_chips, train_links, test_memory, test_link})
      expect_refusal(rig, MailboxStatus::in_use, command, 0, 1);
    rig.run(word_for(Task::nothing));
  });
  add("questions_are_answered_during_a_run", [](Rig& rig) {
    rig.boot();
    rig.release(word_for(Task::spin));
    rig.mailbox(clocks);
    rig.expect_register(reg::state, DeviceState::running);
  });
  add("chip_reset_leaves_other_chips", [](Rig& rig) {
    rig.need_chips(2);
    rig.attach();
    for (const ChipId chip : {ChipId{0}, ChipId{1}}) rig.poke({chip}, free_address, 7);
    rig.mailbox(reset_chips, 1, 1);
    expect("the other chip's word", rig.peek({ChipId{0}}, free_address), 7);
    expect("the chip's own", rig.peek({ChipId{1}}, free_address), 0);
  });
  add("memory_test_passes_and_leaves_zeros", [](Rig& rig) {
    rig.attach();
    rig.poke({}, free_address, 7);
    expect("the number of bad tiles", rig.mailbox(test_memory, 0, 1)[0], 0);
    expect("the word", rig.peek({}, free_address), 0);
  });
  add("memory_test_finds_a_stuck_bit", [](Rig& rig) {
    rig.attach();
    rig.inject(fmt::format("{{kind: stuck_bit, event: now, chip: 0, tile: {}, address: {}}}", rig.last_tile(),
                           free_address + 1));
    const auto results = rig.mailbox(test_memory, rig.last_tile(), 1);
    expect("the number of bad tiles", results[0], 1);
    expect("the tile", results[1], rig.last_tile());
    expect("the address", results[2], free_address + 1);
  });
  add("link_status", [](Rig& rig) {
    rig.need_chips(2);
    rig.attach();
    const auto results = rig.mailbox(link_status, 0);
    expect("the first link's chips", results[0], 1);
    expect("its state", results[1], LinkState::up);
  });
  add("link_test_counts_retries", [](Rig& rig) {
    rig.need_chips(2);
    if (rig.machine().link.max_retries == 0) throw Skipped("it needs links that retry");
    rig.attach();
    const uint64_t clean = rig.mailbox(test_link, 0, 1)[0];
    rig.inject("{kind: link_errors, event: now, chip: 0, peer: 1}");
    const auto results = rig.mailbox(test_link, 0, 1);
    expect(results[0] > clean, "a retry takes time");
    expect("the retries", results[2], 1);
  });
  add("training_is_tried_three_times", [](Rig& rig) {
    rig.need_chips(2);
    rig.attach();
    rig.inject("{kind: link_down, event: now, chip: 0, peer: 1, count: 4}");
    expect_refusal(rig, MailboxStatus::failed, train_links);
    rig.mailbox(train_links);
    rig.expect_register(reg::links_down, 0);
  });
}

void add_mailbox(const Group& add) {
  add("silence_times_out", [](Rig& rig) {
    rig.attach();
    rig.inject("{kind: mailbox_timeout, event: mailbox}");
    const uint64_t before = rig.read(reg::clock);
    expect("mailbox", rig.try_mailbox(version, 0, 0, 1'000'000), IPUSIM_DRIVER_BOARD_SILENT);
    expect(rig.read(reg::clock) - before >= 999'999, "the time-out passed on the device's clock");
    expect("the next command", rig.try_mailbox(version), IPUSIM_DRIVER_BOARD_SILENT);
  });
  add("late_answer_is_not_the_next_one", [](Rig& rig) {
    rig.attach();
    expect("mailbox", rig.try_mailbox(test_memory, 0, 1, 1), IPUSIM_DRIVER_BOARD_SILENT);
    rig.await("the late answer",
              [&] { return rig.read(reg::mailbox_status) == static_cast<uint64_t>(MailboxStatus::done); });
    expect("the chips' clock", rig.mailbox(clocks)[0], rig.machine().chip.clock);
  });
  add("answer_cancels_the_time_out", [](Rig& rig) {
    rig.enable();
    rig.write(reg::mailbox_timeout, Rig::patience);
    rig.write(reg::mailbox_command, static_cast<uint64_t>(version));
    rig.await_interrupt(reg::interrupts_mailbox);
    rig.take_message();
    rig.expect_register(reg::interrupts, reg::interrupts_mailbox);
  });
  add("second_command_is_dropped", [](Rig& rig) {
    rig.enable();
    rig.inject("{kind: mailbox_timeout, event: now}");
    for (int i = 0; i < 2; ++i) rig.write(reg::mailbox_command, static_cast<uint64_t>(version));
    rig.expect_register(reg::mailbox_status, MailboxStatus::busy);
    rig.expect_broken(ProtocolRule::one_mailbox_command);
    rig.write(reg::control, reg::control_restart_board);
    rig.expect_register(reg::mailbox_status, MailboxStatus::idle);
  });
}

}  // namespace

void add_board_requirements(Requirements& all) {
  add_start_up({all, "boot", "device.md#start-up"});
  add_commands({all, "board", "board.md#commands"});
  add_mailbox({all, "mailbox", "board.md#the-mailbox"});
}

}  // namespace ipusim::conformance
