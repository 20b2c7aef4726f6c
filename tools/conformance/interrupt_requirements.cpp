#include <utility>

#include "tools/conformance/rig.hpp"

namespace ipusim::conformance {
namespace {

using pci::Region;

/// With all of the path open, and no message on its way.
void open_path(Rig& rig) {
  rig.enable();
  rig.write(Region::config, pci::msix_control_offset, 2, pci::msix_enable);
  rig.write(Region::msix, pci::vector_control_offset, 4, 0);
  rig.write(reg::interrupt_enable, reg::interrupt_enable.mask);
}

void raise_alarm(Rig& rig) {
  rig.write(reg::alarm, 1);
  rig.await_interrupt(reg::interrupts_alarm);
}

uint64_t pending(Rig& rig) { return rig.read(Region::msix, pci::pending_bits_offset, 8); }

void expect_message(Rig& rig, bool expected) {
  expect(rig.take_message() == expected, expected ? "a message comes" : "no message comes");
}

/// `mask(true)` must hold a message back, and `mask(false)` let it go.
void check_mask(Rig& rig, const std::function<void(bool)>& mask) {
  open_path(rig);
  mask(true);
  raise_alarm(rig);
  expect_message(rig, false);
  expect("the pending bit", pending(rig), 1);
  mask(false);
  expect_message(rig, true);
  expect("the pending bit", pending(rig), 0);
}

void add_device_side(const Group& add) {
  add("enabled_cause_sends_a_message", [](Rig& rig) {
    open_path(rig);
    raise_alarm(rig);
    expect_message(rig, true);
    expect_message(rig, false);
  });
  add("disabled_cause_is_kept_until_enabled", [](Rig& rig) {
    open_path(rig);
    rig.write(reg::interrupt_enable, reg::interrupt_enable.mask & ~reg::interrupts_alarm);
    raise_alarm(rig);
    expect_message(rig, false);
    rig.write(reg::interrupt_enable, reg::interrupts_alarm);
    expect_message(rig, true);
  });
  add("vector_mask", [](Rig& rig) {
    check_mask(rig, [&](bool on) { rig.write(Region::msix, pci::vector_control_offset, 4, on ? 1 : 0); });
  });
  add("function_mask", [](Rig& rig) {
    check_mask(rig, [&](bool on) {
      rig.write(Region::config, pci::msix_control_offset, 2, pci::msix_enable | (on ? pci::msix_mask_all : 0));
    });
  });
  add("message_needs_bus_mastering", [](Rig& rig) {
    check_mask(rig, [&](bool on) {
      rig.write(Region::config, pci::command_offset, 2, pci::command_memory | (on ? 0 : pci::command_bus_master));
    });
  });
  add("disabled_msix_sends_nothing", [](Rig& rig) {
    open_path(rig);
    rig.write(Region::config, pci::msix_control_offset, 2, 0);
    raise_alarm(rig);
    expect_message(rig, false);
  });
  add("cause_served_while_masked_sends_nothing", [](Rig& rig) {
    open_path(rig);
    rig.write(Region::msix, pci::vector_control_offset, 4, 1);
    raise_alarm(rig);
    rig.write(reg::interrupts, reg::interrupts_alarm);
    expect("the pending bit", pending(rig), 0);
    rig.write(Region::msix, pci::vector_control_offset, 4, 0);
    expect_message(rig, false);
  });
  add("table_entry_is_kept", [](Rig& rig) {
    rig.enable();
    rig.write(Region::msix, 0, 8, 0xfee0'1000);
    rig.write(Region::msix, 8, 4, 0x41);
    expect("the address", rig.read(Region::msix, 0, 8), 0xfee0'1000);
    expect("the data", rig.read(Region::msix, 8, 4), 0x41);
  });
  add("new_cause_sends_while_another_is_pending", [](Rig& rig) {
    open_path(rig);
    raise_alarm(rig);
    expect_message(rig, true);
    rig.write(reg::mailbox_command, static_cast<uint64_t>(MailboxCommand::version));
    rig.await_interrupt(reg::interrupts_mailbox);
    expect_message(rig, true);
    rig.write(reg::interrupts, reg::interrupts_alarm);
    rig.expect_register(reg::interrupts, reg::interrupts_mailbox);
  });
  add("alarm_counts_the_device_clock", [](Rig& rig) {
    constexpr uint64_t cycles = 1'000'000;
    rig.enable();
    // The controller's own start is over by then.
    raise_alarm(rig);
    rig.write(reg::interrupts, reg::interrupts_alarm);
    const uint64_t before = rig.read(reg::clock);
    rig.write(reg::alarm, cycles);
    rig.await_interrupt(reg::interrupts_alarm);
    const uint64_t taken = rig.read(reg::clock) - before;
    expect(taken >= cycles - 1 && taken < 2 * cycles, "it comes on time");
  });
  add("clock_outlasts_long_alarms", [](Rig& rig) {
    constexpr uint64_t cycles = uint64_t{1} << 56;
    rig.enable();
    for (int alarm = 0; alarm < 4; ++alarm) {
      const uint64_t before = rig.read(reg::clock);
      rig.write(reg::alarm, cycles);
      rig.await_interrupt(reg::interrupts_alarm);
      rig.write(reg::interrupts, reg::interrupts_alarm);
      const uint64_t passed = (rig.read(reg::clock) - before) % (uint64_t{1} << 63);
      // A cycle is no whole number of the device's ticks, so a reading may be one short.
      expect(passed >= cycles - 1 && passed < 2 * cycles, "the clock has counted the alarm's cycles");
    }
  });
  add("clearing_unread_bits_is_noticed", [](Rig& rig) {
    open_path(rig);
    rig.write(reg::alarm, 1);
    rig.await("the message", [&] { return rig.take_message(); });
    rig.write(reg::interrupts, reg::interrupts_alarm);
    rig.expect_broken(ProtocolRule::acknowledge_what_was_read);
  });
}

void add_driver_side(const Group& add) {
  add("driver_enables_and_acknowledges", [](Rig& rig) {
    rig.boot();
    rig.take_message();
    rig.run(word_for(Task::nothing));
    expect_message(rig, true);
    rig.expect_register(reg::interrupts, 0);
  });
  add("driver_survives_lost_messages", [](Rig& rig) {
    rig.attach();
    rig.inject("{kind: lost_interrupt, event: now, count: 1000}");
    rig.mailbox(MailboxCommand::version);
    rig.expect_working();
  });
  add("driver_ignores_a_spurious_message", [](Rig& rig) {
    rig.attach();
    rig.inject("{kind: spurious_interrupt, event: now}");
    uint64_t events = 0;
    expect("wait", rig.try_wait(events));
    expect("the events", events, 0);
  });
  add("driver_waits_through_spurious_messages", [](Rig& rig) {
    rig.attach();
    rig.inject(
        "[{kind: spurious_interrupt, event: dma, one_in: 1}, {kind: spurious_interrupt, event: mailbox, one_in: 1}]");
    expect("the chips' clock", rig.mailbox(MailboxCommand::clocks)[0], rig.machine().chip.clock);
    rig.expect_working();
  });
  add("driver_keeps_a_cause_raised_while_it_acknowledges", [](Rig& rig) {
    rig.boot();
    raise_alarm(rig);
    rig.after_interrupts_read = [&rig, done = false]() mutable {
      if (std::exchange(done, true)) return;
      // Refused, so the state changes at once: between the driver's read and its write.
      const uint64_t start = reg::control_start;
      (void)rig.bus().write(Region::registers, reg::control.offset, std::as_bytes(std::span(&start, 1)));
    };
    rig.wait_for(DeviceState::faulted);
    rig.expect_broken(ProtocolRule::start_when_idle);
  });
  add("driver_keeps_events_that_come_during_dma", [](Rig& rig) {
    rig.boot();
    rig.release(word_for(Task::nothing));
    rig.await_state(DeviceState::at_host_sync);
    rig.poke({}, free_address, 1);
    rig.wait_for(DeviceState::at_host_sync);
  });
  for (const bool is_reset : {false, true}) {
    add(is_reset ? "driver_forgets_events_at_a_reset" : "driver_forgets_events_at_a_stop", [is_reset](Rig& rig) {
      rig.boot();
      rig.release(word_for(Task::nothing));
      rig.await_state(DeviceState::at_host_sync);
      // The driver sees the event while it waits for something else, and keeps it.
      rig.mailbox(MailboxCommand::version);
      is_reset ? rig.recover(IPUSIM_IPU_RESET) : rig.stop();
      uint64_t events = 0;
      expect("wait", rig.try_wait(events));
      expect("the mask of events", events, 0);
    });
  }
}

}  // namespace

void add_interrupt_requirements(Requirements& all) {
  const Group add(all, "interrupt", "device.md#interrupts");
  add_device_side(add);
  add_driver_side(add);
}

}  // namespace ipusim::conformance
