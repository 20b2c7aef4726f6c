#include "tools/conformance/echo_streams.hpp"

namespace ipusim::conformance {
namespace {

void add_streams(const Group& add) {
  add("items_pass_in_order", [](Rig& rig) {
    rig.boot();
    const EchoStreams streams(rig);
    // The second run wraps around the rings.
    for (const uint32_t first : {10, 20}) {
      for (uint32_t i = 0; i < 3; ++i) streams.give(first + i);
      rig.run(word_for(Task::echo, 3));
      for (uint32_t i = 0; i < 3; ++i) expect("the item", streams.take(), first + i + 1);
    }
    expect("the count of items read", streams.in().device_count, 6);
  });
  add("empty_ring_waits_for_the_doorbell", [](Rig& rig) {
    rig.boot();
    const EchoStreams streams(rig);
    rig.release(word_for(Task::echo, 1));
    streams.await_wait(0);
    streams.give(5);
    rig.pass(100'000);
    expect("the count of items read", streams.in().device_count, 0);
    rig.write(reg::stream_doorbell, 1);
    rig.wait_for(DeviceState::at_host_sync);
    expect("the item", streams.take(), 6);
  });
  add("full_ring_loses_nothing", [](Rig& rig) {
    rig.boot();
    const EchoStreams streams(rig);
    for (uint32_t i = 0; i < EchoStreams::slots; ++i) streams.give(i);
    rig.run(word_for(Task::echo, EchoStreams::slots));
    streams.give(EchoStreams::slots);
    rig.release(word_for(Task::echo, 1));
    streams.await_wait(1);
    expect("the oldest item", streams.take(), 1);
    rig.write(reg::stream_doorbell, 1);
    rig.wait_for(DeviceState::at_host_sync);
    for (uint32_t i = 1; i <= EchoStreams::slots; ++i) expect("the item", streams.take(), i + 1);
  });
  add("late_host_costs_no_cycles", [](Rig& rig) {
    rig.boot();
    const EchoStreams streams(rig);
    streams.give(1);
    rig.run(word_for(Task::echo, 1));
    const uint64_t prompt = rig.read(reg::run_cycles);
    rig.release(word_for(Task::echo, 1));
    streams.await_wait(0);
    rig.pass(1'000'000);
    streams.give(2);
    rig.write(reg::stream_doorbell, 1);
    rig.wait_for(DeviceState::at_host_sync);
    rig.expect_register(reg::run_cycles, prompt);
  });
  add("drain_ends_between_items", [](Rig& rig) {
    rig.boot();
    const EchoStreams streams(rig);
    streams.give(1);
    rig.release(word_for(Task::echo, 3));
    streams.await_wait(0);
    streams.give(2);
    rig.write(reg::control, reg::control_drain);
    rig.wait_for(DeviceState::drained);
    expect(streams.in().device_count == 1 && streams.out().device_count == 1, "one item was read, and one written");
  });
  add("missing_stream_faults", [](Rig& rig) {
    rig.boot();
    rig.run(word_for(Task::echo, 1), DeviceState::faulted);
    rig.expect_fault(FaultCause::bad_stream);
  });
  add("overfull_ring_faults", [](Rig& rig) {
    rig.boot();
    EchoStreams(rig).in().host_count = EchoStreams::slots + 1;
    rig.run(word_for(Task::echo, 1), DeviceState::faulted);
    rig.expect_fault(FaultCause::bad_stream);
    rig.expect_broken(ProtocolRule::keep_rings_consistent);
  });
  add("unmapped_ring_faults", [](Rig& rig) {
    rig.need_bare_function();
    rig.boot();
    const EchoStreams streams(rig);
    rig.release(word_for(Task::echo, 1));
    streams.await_wait(0);
    rig.bus().unmap(rig.data);
    rig.write(reg::stream_doorbell, 1);
    rig.wait_for(DeviceState::faulted);
    rig.expect_fault(FaultCause::bad_dma);
    rig.expect_broken(ProtocolRule::map_before_dma);
  });
}

/// Buffer 0 has three rows of a word, of which row 1 holds 77.
void boot_with_rows(Rig& rig) {
  constexpr uint64_t value_offset = sizeof(RemoteExtent);
  rig.need_streaming_memory();
  rig.boot();
  new (rig.data.bytes.data()) RemoteExtent{remote_alignment, 4, 3};
  rig.data.bytes[value_offset] = std::byte{77};
  rig.transfer({{rig.data.address + value_offset, remote_alignment + 4, 4, DmaKind::to_remote}});
  rig.write(reg::remote_table, rig.data.address);
  rig.write(reg::remote_count, 1);
}

void add_rows(const Group& add) {
  add("tile_reads_what_the_host_wrote", [](Rig& rig) {
    boot_with_rows(rig);
    rig.run(word_for(Task::read_row, 1));
    expect("the row", rig.notes_of({}).received, 77);
  });
  for (const auto& [row, cause] : {std::pair{2U, FaultCause::unwritten_row}, {3U, FaultCause::bad_row}}) {
    add(fmt::format("{}_faults", describe(cause).name), [number = row, expected = cause](Rig& rig) {
      boot_with_rows(rig);
      rig.run(word_for(Task::read_row, number), DeviceState::faulted);
      expect("the row", rig.expect_fault(expected).value, number);
    });
  }
}

}  // namespace

void add_stream_requirements(Requirements& all) {
  add_streams({all, "stream", "device.md#streams"});
  add_rows({all, "remote", "device.md#streaming-memory"});
}

}  // namespace ipusim::conformance
