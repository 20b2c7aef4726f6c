#include "tools/conformance/echo_streams.hpp"

namespace ipusim::conformance {
namespace {

constexpr uint32_t mark = 0x600d;

/// A way from the first host sync into a state.
struct Situation {
  const char* name;
  void (*enter)(Rig&);
  /// Of the word at `free_address`.
  bool keeps_mark = true;
};

void wait_on_a_stream(Rig& rig) {
  const EchoStreams streams(rig);
  rig.release(word_for(Task::echo, 1));
  streams.await_wait(0);
}

constexpr auto situations = std::to_array<Situation>({
    {"idle", [](Rig& rig) { rig.stop(); }},
    {"at_host_sync", [](Rig&) {}},
    {"running",
     [](Rig& rig) {
       rig.release(word_for(Task::spin));
       rig.pass(1000);
     }},
    {"waiting_for_a_stream", wait_on_a_stream},
    {"waiting_for_the_console",
     [](Rig& rig) {
       rig.release(word_for(Task::print, 1000));
       rig.wait_for(reg::interrupts_console);
     }},
    {"drained",
     [](Rig& rig) {
       wait_on_a_stream(rig);
       rig.write(reg::control, reg::control_drain);
       rig.await_state(DeviceState::drained);
     }},
    {"halted", [](Rig& rig) { rig.run(word_for(Task::exit), DeviceState::halted); }},
    {"faulted", [](Rig& rig) { rig.run(word_for(Task::bad_load), DeviceState::faulted); }},
    {"in_dma", [](Rig& rig) { rig.write(reg::dma_start, rig.place_endless_list()); }, false},
});

struct Remedy {
  const char* name;
  void (*apply)(Rig&);
  bool keeps_memory = false;
};

constexpr auto remedies = std::to_array<Remedy>({
    {"stop", [](Rig& rig) { rig.stop(); }, true},
    {"ipu_reset", [](Rig& rig) { rig.recover(IPUSIM_IPU_RESET); }},
    {"link_reset", [](Rig& rig) { rig.recover(IPUSIM_LINK_RESET); }, true},
    {"full_reset", [](Rig& rig) { rig.recover(IPUSIM_FULL_RESET); }},
    {"attach", [](Rig& rig) { rig.attach(); }},
    {"function_reset",
     [](Rig& rig) {
       rig.reset_function();
       rig.attach();
     }},
});

void add_resets(const Group& add) {
  for (const Remedy& remedy : remedies) {
    for (const Situation& situation : situations) {
      add(fmt::format("{}.{}", remedy.name, situation.name), [&remedy, &situation](Rig& rig) {
        rig.boot();
        rig.poke({}, free_address, mark);
        situation.enter(rig);
        remedy.apply(rig);
        rig.expect_register(reg::stream_waiting, 0);
        if (situation.keeps_mark || !remedy.keeps_memory)
          expect("a word of tile memory", rig.peek({}, free_address), remedy.keeps_memory ? mark : 0);
        rig.expect_working();
      });
    }
  }
  add("driver_flushes_a_stop", [](Rig& rig) {
    rig.boot();
    rig.stop();
    expect(!rig.has_unflushed_stop(), "the driver has read a register after its stop");
  });
  add("clear_zeroes_memory_and_settings", [](Rig& rig) {
    rig.boot();
    rig.poke({}, free_address, mark);
    rig.write(reg::control, reg::control_clear);
    rig.expect_register(reg::entry, 0);
    rig.expect_register(reg::interrupt_enable, 0);
    expect(rig.read(reg::chips_ready) != 0, "the chips stay ready");
    expect("a word of tile memory", rig.peek({}, free_address), 0);
  });
  add("recovery_keeps_streaming_memory", [](Rig& rig) {
    rig.need_streaming_memory();
    rig.attach();
    rig.transfer({{rig.data.address, 0, 4, DmaKind::to_remote}});
    for (const ipusim_reset reset : {IPUSIM_IPU_RESET, IPUSIM_LINK_RESET, IPUSIM_PARTITION_RESET, IPUSIM_FULL_RESET}) {
      rig.recover(reset);
      rig.transfer({{rig.data.address, 0, 4, DmaKind::from_remote}});
    }
  });
}

ipusim_fault run_into(Rig& rig, const std::string& fault, FaultCause cause, uint32_t word = word_for(Task::sync, 100)) {
  rig.inject(fault);
  rig.run(word, DeviceState::faulted);
  return rig.expect_fault(cause);
}

/// A stop must not be enough.
void expect_again(Rig& rig, FaultCause cause, uint32_t word = word_for(Task::nothing)) {
  rig.stop();
  rig.start(word);
  rig.wait_for(DeviceState::faulted);
  rig.expect_fault(cause);
}

void add_chip_faults(const Group& add) {
  add("parity_error", [](Rig& rig) {
    rig.boot(1, 2);
    const uint64_t before = rig.mailbox(MailboxCommand::chip_errors)[0];
    const ipusim_fault fault =
        run_into(rig, fmt::format("{{kind: bit_flip, cycle: 500, chip: 0, tile: 1, address: {}}}", free_address),
                 FaultCause::parity_error);
    expect(fault.tile == 1 && fault.value == free_address, "the fault names the tile and the address");
    expect("the count of parity errors", rig.mailbox(MailboxCommand::chip_errors)[0], before + 1);
    expect_again(rig, FaultCause::parity_error);
    rig.recover(IPUSIM_IPU_RESET);
    rig.expect_working();
  });
  add("dma_never_reads_a_flipped_bit", [](Rig& rig) {
    rig.attach();
    rig.inject(fmt::format("{{kind: bit_flip, event: now, chip: 0, tile: 0, address: {}}}", free_address + 3));
    expect("transfer", rig.try_transfer({{rig.data.address, free_address, 4, DmaKind::from_tile, 0, 0, 1}}),
           IPUSIM_DRIVER_FAULTED);
    rig.expect_fault(FaultCause::parity_error);
    rig.poke({}, free_address, mark);
    expect("the word, written again", rig.peek({}, free_address), mark);
  });
  add("bad_cell_outlasts_resets", [](Rig& rig) {
    rig.boot();
    run_into(rig, "{kind: stuck_bit, chip: 0, tile: 0}", FaultCause::bad_cell);
    rig.recover(IPUSIM_FULL_RESET);
    rig.load();
    expect_again(rig, FaultCause::bad_cell);
  });
  add("hung_tile", [](Rig& rig) {
    rig.boot(1, 2);
    const uint64_t before = rig.read(reg::clock);
    expect("the tile", run_into(rig, "{kind: hung_tile, cycle: 500, chip: 0, tile: 1}", FaultCause::tile_hung).tile, 1);
    expect(Cycles{rig.read(reg::clock) - before} >= rig.machine().cycles_in(rig.machine().board.watchdog),
           "the watchdog took its time");
    expect_again(rig, FaultCause::tile_hung);
    rig.recover(IPUSIM_IPU_RESET);
    rig.expect_working();
  });
  add("host_link_error", [](Rig& rig) {
    rig.attach();
    rig.inject("{kind: dma_error, event: dma}");
    expect("transfer", rig.try_transfer({{rig.data.address, free_address, 4, DmaKind::to_tiles, 0, 0, 1}}),
           IPUSIM_DRIVER_FAULTED);
    rig.expect_fault(FaultCause::host_link_error);
    rig.recover(IPUSIM_IPU_RESET);
    rig.expect_working();
  });
}

void add_board_faults(const Group& add) {
  static constexpr uint32_t crossing = word_for(Task::cross_link, 99);
  add("link_errors_only_cost_time", [](Rig& rig) {
    if (rig.machine().link.max_retries == 0) throw Skipped("it needs links that retry");
    rig.boot(2);
    rig.run(word_for(Task::cross_link));
    const uint64_t clean = rig.read(reg::run_cycles);
    rig.inject(fmt::format("{{kind: link_errors, chip: 0, peer: 1, count: {}}}", rig.machine().link.max_retries));
    rig.run(crossing);
    expect(rig.read(reg::run_cycles) > clean, "the run takes longer");
    expect("the word that crossed", rig.notes_of({ChipId{1}}).received, crossing >> 8);
  });
  add("too_many_link_errors", [](Rig& rig) {
    rig.boot(2);
    run_into(rig, fmt::format("{{kind: link_errors, chip: 0, peer: 1, count: {}}}", rig.machine().link.max_retries + 1),
             FaultCause::link_down, crossing);
  });
  add("link_down", [](Rig& rig) {
    rig.boot(2);
    expect("the other chip",
           run_into(rig, "{kind: link_down, chip: 0, peer: 1}", FaultCause::link_down, crossing).value, 1);
    rig.expect_register(reg::links_down, 1);
    expect_again(rig, FaultCause::link_down, crossing);
    rig.recover(IPUSIM_LINK_RESET);
    rig.expect_working(2);
  });
  add("hung_tile_and_link_down", [](Rig& rig) {
    rig.boot(2);
    const ipusim_fault fault = run_into(
        rig, "[{kind: link_down, chip: 0, peer: 1}, {kind: hung_tile, chip: 1, tile: 0}]", FaultCause::tile_hung);
    expect(fault.chip == 1 && fault.tile == 0, "the fault names the chip and the tile");
    rig.recover(IPUSIM_PARTITION_RESET);
    rig.expect_working(2);
  });
  add("silent_controller", [](Rig& rig) {
    rig.attach();
    rig.inject("{kind: mailbox_timeout, event: now}");
    expect("a chip reset", rig.try_recover(IPUSIM_IPU_RESET), IPUSIM_DRIVER_BOARD_SILENT);
    rig.recover(IPUSIM_FULL_RESET);
    rig.expect_working();
  });
  add("removal_reads_as_ones", [](Rig& rig) {
    rig.enable();
    rig.inject("{kind: surprise_removal, event: now}");
    rig.expect_register(reg::id, ~uint64_t{0});
    rig.reset_function();
    expect("the IDs", rig.read(pci::Region::config, 0, 4), 0xffffffff);
    expect("attach", rig.try_attach(), IPUSIM_DRIVER_REMOVED);
  });
  add("removal_during_a_run", [](Rig& rig) {
    rig.boot();
    rig.inject("{kind: surprise_removal, cycle: 500}");
    rig.release(word_for(Task::sync, 100));
    uint64_t events = 0;
    ipusim_driver_status status = IPUSIM_DRIVER_OK;
    while (status == IPUSIM_DRIVER_OK && events == 0) status = rig.try_wait(events);
    expect("wait", status, IPUSIM_DRIVER_REMOVED);
  });
  add("removal_during_dma", [](Rig& rig) {
    rig.attach();
    rig.inject("{kind: surprise_removal, event: dma}");
    expect("transfer", rig.try_transfer({{rig.data.address, free_address, 4, DmaKind::to_tiles, 0, 0, 1}}),
           IPUSIM_DRIVER_REMOVED);
  });
  add("removal_during_a_command", [](Rig& rig) {
    rig.attach();
    rig.inject("{kind: surprise_removal, event: mailbox}");
    expect("mailbox", rig.try_mailbox(MailboxCommand::version), IPUSIM_DRIVER_REMOVED);
  });
}

}  // namespace

void add_recovery_requirements(Requirements& all) {
  add_resets({all, "reset", "device.md#resets"});
  const Group add(all, "recovery", "device.md#recovery");
  add_chip_faults(add);
  add_board_faults(add);
}

}  // namespace ipusim::conformance
