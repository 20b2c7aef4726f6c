#include <cstring>

#include "tools/conformance/rig.hpp"

namespace ipusim::conformance {
namespace {

void expect_refused(Rig& rig, const Register& reg, ProtocolRule rule) {
  rig.wait_for(DeviceState::faulted);
  expect("the fault's value", rig.expect_fault(FaultCause::bad_command).value, reg.offset);
  rig.expect_broken(rule);
}

void add_runs(const Group& add) {
  add("exit_codes", [](Rig& rig) {
    rig.boot(1, 2);
    rig.run(word_for(Task::exit, 40), DeviceState::halted);
    for (uint64_t tile = 0; tile < 2; ++tile) {
      rig.write(reg::tile_select, tile);
      rig.expect_register(reg::tile_exit_code, 40 + tile);
    }
  });
  add("start_gives_the_host_word", [](Rig& rig) {
    rig.attach();
    rig.expect_working();
  });
  add("release_passes_one_sync_with_its_word", [](Rig& rig) {
    rig.boot();
    for (uint32_t pass = 2; pass < 5; ++pass) {
      rig.run(word_for(Task::nothing, pass));
      const Notes notes = rig.notes_of({});
      expect("the number of passes", notes.tasks, pass);
      expect("the word", notes.last_word, word_for(Task::nothing, pass));
    }
  });
  add("release_passes_several_syncs", [](Rig& rig) {
    rig.boot();
    rig.write(reg::sync_release, 5);
    rig.wait_for(DeviceState::at_host_sync);
    expect("the number of passes", rig.notes_of({}).tasks, 6);
  });
  add("only_active_tiles_run", [](Rig& rig) {
    rig.attach();
    rig.load(1, 2);
    rig.load(1, 1);
    rig.start(word_for(Task::sync, 3));
    rig.wait_for(DeviceState::at_host_sync);
    expect("the passes of the other tile", rig.notes_of({{}, TileId{1}}).tasks, 0);
  });
  add("all_tiles_of_all_chips_run", [](Rig& rig) {
    rig.boot(rig.machine().chips, rig.machine().chip.tiles);
    expect("the passes of the last tile",
           rig.notes_of({ChipId{rig.machine().chips - 1}, TileId{rig.last_tile()}}).tasks, 1);
  });
  add("counters_add_up_and_repeat", [](Rig& rig) {
    rig.boot();
    rig.run(word_for(Task::sync, 10));
    const uint64_t cycles = rig.read(reg::run_cycles);
    expect(cycles > 0, "the run took time");
    expect("the sum of the parts",
           rig.read(reg::run_compute) + rig.read(reg::run_exchange) + rig.read(reg::run_sync) + rig.read(reg::run_host),
           cycles);
    rig.expect_register(reg::run_syncs, 11);
    rig.pass(12345);
    rig.run(word_for(Task::sync, 10));
    rig.expect_register(reg::run_cycles, cycles);
  });
  add("console_holds_what_was_written", [](Rig& rig) {
    constexpr uint64_t bytes = sizeof(ConsoleRecord) + sizeof(greeting);
    rig.boot();
    rig.run(word_for(Task::print, 1));
    rig.expect_register(reg::console_pending, 1);
    rig.expect_register(reg::tile_console_bytes, bytes);
    rig.transfer({{rig.data.address, 0, bytes, DmaKind::from_console, 0, 0, 1}});
    expect(std::memcmp(&rig.data.bytes[sizeof(ConsoleRecord)], greeting, sizeof(greeting)) == 0, "the text is there");
    rig.expect_register(reg::console_pending, 0);
  });
  add("full_console_waits_for_the_host", [](Rig& rig) {
    rig.boot();
    rig.release(word_for(Task::print, 1000));
    rig.wait_for(reg::interrupts_console);
    rig.expect_register(reg::state, DeviceState::running);
    rig.transfer({{rig.data.address, 0, rig.read(reg::tile_console_bytes), DmaKind::from_console, 0, 0, 1}});
    rig.wait_for(DeviceState::at_host_sync);
  });
  add("start_needs_an_idle_device", [](Rig& rig) {
    rig.boot();
    rig.write(reg::control, reg::control_start);
    expect_refused(rig, reg::control, ProtocolRule::start_when_idle);
  });
  add("start_needs_existing_tiles", [](Rig& rig) {
    rig.attach();
    rig.write(reg::active_chips, 1);
    rig.write(reg::active_tiles, rig.last_tile() + 2);
    rig.write(reg::control, reg::control_start);
    expect_refused(rig, reg::control, ProtocolRule::start_existing_tiles);
  });
  add("start_needs_dma_to_be_over", [](Rig& rig) {
    rig.need_streaming_memory();
    rig.boot();
    // A long list that leaves the tiles alone.
    rig.place(std::vector(1 << 16, DmaDescriptor{rig.data.address, 0, Rig::data_bytes, DmaKind::to_remote}));
    rig.write(reg::dma_start, 1 << 16);
    rig.write(reg::sync_release, 1);
    rig.expect_broken(ProtocolRule::finish_dma_before_start);
  });
  add("release_needs_a_host_sync", [](Rig& rig) {
    rig.attach();
    rig.write(reg::sync_release, 1);
    expect_refused(rig, reg::sync_release, ProtocolRule::release_at_host_sync);
  });
}

void add_errors(const Group& add) {
  add("illegal_instruction", [](Rig& rig) {
    rig.boot(1, 2);
    rig.run(word_for(Task::illegal_instruction, 1), DeviceState::faulted);
    const ipusim_fault fault = rig.expect_fault(FaultCause::illegal_instruction);
    expect("the tile", fault.tile, 1);
    expect("the value", fault.value, 0xffffffff);
    expect("the word at the pc", rig.peek({{}, TileId{1}}, fault.pc), 0xffffffff);
  });
  add("bad_load", [](Rig& rig) {
    rig.boot();
    rig.run(word_for(Task::bad_load), DeviceState::faulted);
    const ipusim_fault fault = rig.expect_fault(FaultCause::bad_load);
    expect("the value", fault.value, bad_address);
    expect("the context", fault.context, 0);
  });
  add("worker_is_named", [](Rig& rig) {
    rig.boot();
    rig.run(word_for(Task::bad_store), DeviceState::faulted);
    expect("the context", rig.expect_fault(FaultCause::bad_store).context, rig.machine().tile.workers);
  });
  add("sync_that_cannot_complete", [](Rig& rig) {
    rig.boot(1, 3);
    rig.run(word_for(Task::desert), DeviceState::faulted);
    expect("the number of waiting tiles", rig.expect_fault(FaultCause::sync_deadlock).value, 2);
  });
  add("cycle_limit_at_a_start", [](Rig& rig) {
    rig.attach();
    rig.load();
    rig.start(word_for(Task::sync, 1000), 1000);
    rig.wait_for(DeviceState::faulted);
    expect("the value", rig.expect_fault(FaultCause::cycle_limit).value, 1000);
  });
  add("cycle_limit_at_a_release", [](Rig& rig) {
    rig.boot();
    rig.release(word_for(Task::sync, 1000), 1000);
    rig.wait_for(DeviceState::faulted);
    expect("the value", rig.expect_fault(FaultCause::cycle_limit).value, 1000);
  });
  add("long_sync_table_is_refused", [](Rig& rig) {
    rig.attach();
    rig.load();
    rig.write(reg::sync_count, max_sync_groups + 1);
    rig.start(word_for(Task::nothing));
    expect_refused(rig, reg::control, ProtocolRule::limit_sync_tables);
  });
  add("timing_only_is_refused_in_a_run", [](Rig& rig) {
    rig.boot();
    rig.write(reg::timing_only, 1);
    expect_refused(rig, reg::timing_only, ProtocolRule::change_timing_when_idle);
  });
  add("first_fault_is_kept", [](Rig& rig) {
    rig.boot();
    rig.run(word_for(Task::bad_load), DeviceState::faulted);
    rig.write(reg::sync_release, 1);
    rig.expect_broken(ProtocolRule::release_at_host_sync);
    rig.expect_fault(FaultCause::bad_load);
  });
}

}  // namespace

void add_run_requirements(Requirements& all) {
  add_runs({all, "run", "device.md#runs-and-syncs"});
  add_errors({all, "error", "device.md#errors"});
}

}  // namespace ipusim::conformance
