#include <algorithm>

#include "tools/conformance/rig.hpp"

namespace ipusim::conformance {
namespace {

/// Bytes that differ from their neighbours, and are never zero.
void fill(std::span<std::byte> bytes) {
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::byte>(1 + i % 251);
}

DmaDescriptor to_tile(const Rig& rig) { return {rig.data.address, free_address, 4, DmaKind::to_tiles, 0, 0, 1}; }

/// The list has failed, and after a stop all is well.
void expect_failure(Rig& rig, ipusim_driver_status status, FaultCause cause, ProtocolRule rule) {
  expect("transfer", status, IPUSIM_DRIVER_FAULTED);
  rig.expect_fault(cause);
  rig.expect_register(reg::broken_rule, rule);
  rig.expect_broken(rule);
  rig.stop();
  rig.expect_working();
}

void add_transfers(const Group& add) {
  add("round_trip_at_any_alignment", [](Rig& rig) {
    constexpr size_t bytes = 1021;
    constexpr size_t back = 4096;
    rig.attach();
    for (uint64_t skew = 0; skew < 8; ++skew) {
      std::ranges::fill(rig.data.bytes, std::byte{});
      const auto sent = rig.data.bytes.subspan(skew, bytes);
      fill(sent);
      const uint64_t address = free_address + skew * 3;
      rig.transfer({{rig.data.address + skew, address, bytes, DmaKind::to_tiles, 0, 0, 1},
                    {rig.data.address + back + skew, address, bytes, DmaKind::from_tile, 0, 0, 1}});
      expect(std::ranges::equal(sent, rig.data.bytes.subspan(back + skew, bytes)), "the bytes come back");
      expect(rig.data.bytes[back + skew - 1] == std::byte{} && rig.data.bytes[back + skew + bytes] == std::byte{},
             "their neighbours stay");
    }
  });
  add("reaches_both_ends_of_memory", [](Rig& rig) {
    rig.attach();
    const TilePlace last{ChipId{rig.machine().chips - 1}, TileId{rig.last_tile()}};
    for (const uint32_t address : {isa::memory_base, static_cast<uint32_t>(rig.memory_top() - 4)}) {
      rig.poke(last, address, address);
      expect("the word", rig.peek(last, address), address);
    }
  });
  add("writes_a_range_of_tiles", [](Rig& rig) {
    rig.need_tiles(4);
    rig.attach();
    rig.data.bytes[0] = std::byte{9};
    rig.transfer({{rig.data.address, free_address, 4, DmaKind::to_tiles, 0, 1, 2}});
    for (uint32_t tile = 0; tile < 4; ++tile)
      expect(fmt::format("tile {}'s word", tile), rig.peek({{}, TileId{tile}}, free_address),
             tile == 1 || tile == 2 ? 9 : 0);
  });
  add("longest_list_keeps_its_order", [](Rig& rig) {
    rig.attach();
    fill(rig.data.bytes);
    std::vector<DmaDescriptor> list;
    for (uint64_t i = 0; i < Rig::data_bytes; ++i)
      list.push_back({rig.data.address + i, free_address, 1, DmaKind::to_tiles, 0, 0, 1});
    rig.transfer(list);
    expect("the byte", rig.peek({}, free_address), std::to_integer<uint64_t>(rig.data.bytes.back()));
  });
  add("empty_list_is_done_at_once", [](Rig& rig) {
    rig.attach();
    rig.transfer({});
  });
  add("takes_time", [](Rig& rig) {
    rig.attach();
    const uint64_t before = rig.read(reg::clock);
    rig.poke({}, free_address, 1);
    expect(Cycles{rig.read(reg::clock) - before + 1} >= rig.machine().cycles_in(rig.machine().host.latency),
           "it takes the latency at least");
  });
  add("streaming_memory_round_trip", [](Rig& rig) {
    rig.need_streaming_memory();
    rig.attach();
    fill(rig.data.bytes.first(100));
    rig.transfer({{rig.data.address, remote_alignment - 7, 100, DmaKind::to_remote},
                  {rig.data.address + 100, remote_alignment - 7, 100, DmaKind::from_remote}});
    expect(std::ranges::equal(rig.data.bytes.first(100), rig.data.bytes.subspan(100, 100)), "the bytes come back");
  });
  add("discarded_memory_cannot_be_read", [](Rig& rig) {
    rig.need_streaming_memory();
    rig.attach();
    rig.transfer({{rig.data.address, 8, 4, DmaKind::to_remote}, {0, 0, remote_alignment, DmaKind::discard_remote}});
    expect("transfer", rig.try_transfer({{rig.data.address, 8, 4, DmaKind::from_remote}}), IPUSIM_DRIVER_FAULTED);
    expect("the fault's value", rig.expect_fault(FaultCause::unwritten_row).value, 8);
  });
  add("time_out_stops_the_list", [](Rig& rig) {
    rig.attach();
    expect("transfer", rig.try_transfer(rig.list_address(), rig.place_endless_list(), 1), IPUSIM_DRIVER_TIMED_OUT);
    expect(!rig.has_unflushed_stop(), "the driver has read a register after its stop");
    rig.expect_working();
  });
  add("error_ends_the_list_there", [](Rig& rig) {
    rig.attach();
    rig.data.bytes[0] = std::byte{5};
    DmaDescriptor after = to_tile(rig);
    after.device_address += 4;
    expect("transfer", rig.try_transfer({to_tile(rig), {}, after}), IPUSIM_DRIVER_FAULTED);
    expect("the fault's detail", rig.expect_fault(FaultCause::bad_command).detail,
           rig.list_address() + sizeof(DmaDescriptor));
    rig.expect_broken(ProtocolRule::valid_descriptors);
    expect("the word before it", rig.peek({}, free_address), 5);
    expect("the word after it", rig.peek({}, free_address + 4), 0);
  });
}

void add_bad_descriptors(const Group& add) {
  const auto refuses = [&](const std::string& name, void (*spoil)(DmaDescriptor&, const Rig&)) {
    add("refuses_" + name, [spoil](Rig& rig) {
      rig.attach();
      DmaDescriptor descriptor = to_tile(rig);
      spoil(descriptor, rig);
      expect_failure(rig, rig.try_transfer({descriptor}), FaultCause::bad_command, ProtocolRule::valid_descriptors);
    });
  };
  refuses("no_bytes", [](DmaDescriptor& d, const Rig&) { d.bytes = 0; });
  refuses("too_many_bytes", [](DmaDescriptor& d, const Rig&) { d.bytes = max_dma_bytes + 1; });
  refuses("an_unknown_kind", [](DmaDescriptor& d, const Rig&) { d.kind = DmaKind{99}; });
  refuses("a_missing_chip", [](DmaDescriptor& d, const Rig& rig) { d.chip = rig.machine().chips; });
  refuses("a_missing_tile", [](DmaDescriptor& d, const Rig& rig) { d.tile = rig.last_tile() + 1; });
  refuses("no_tiles", [](DmaDescriptor& d, const Rig&) { d.tile_count = 0; });
  refuses("too_many_tiles", [](DmaDescriptor& d, const Rig& rig) { d.tile_count = rig.last_tile() + 2; });
  refuses("reading_two_tiles", [](DmaDescriptor& d, const Rig&) {
    d.kind = DmaKind::from_tile;
    d.tile_count = 2;
  });
  refuses("an_address_below_memory", [](DmaDescriptor& d, const Rig&) { d.device_address = isa::memory_base - 1; });
  refuses("a_range_past_memory", [](DmaDescriptor& d, const Rig& rig) { d.device_address = rig.memory_top() - 3; });
  refuses("an_address_that_wraps", [](DmaDescriptor& d, const Rig&) { d.device_address += uint64_t{1} << 32; });
  refuses("an_empty_console", [](DmaDescriptor& d, const Rig&) { d.kind = DmaKind::from_console; });
  refuses("a_range_past_streaming_memory", [](DmaDescriptor& d, const Rig& rig) {
    d.kind = DmaKind::to_remote;
    d.device_address = rig.machine().streaming_memory.size - 3;
  });
  refuses("a_misaligned_discard", [](DmaDescriptor& d, const Rig&) {
    d = {0, 8, remote_alignment, DmaKind::discard_remote};
  });
}

void add_bad_lists(const Group& add) {
  add("refuses_a_misaligned_list", [](Rig& rig) {
    rig.attach();
    expect_failure(rig, rig.try_transfer(rig.list_address() + 4, 1), FaultCause::bad_command,
                   ProtocolRule::align_dma_lists);
  });
  add("refuses_too_long_a_list", [](Rig& rig) {
    rig.attach();
    rig.write(reg::dma_list, rig.list_address());
    rig.write(reg::dma_start, rig.place_endless_list() + 1);
    rig.await_interrupt(reg::interrupts_dma_error);
    rig.expect_broken(ProtocolRule::limit_dma_lists);
  });
  add("refuses_a_second_list", [](Rig& rig) {
    rig.attach();
    const uint32_t count = rig.place_endless_list();
    rig.write(reg::dma_timeout, 0);
    rig.write(reg::dma_list, rig.list_address());
    for (int i = 0; i < 2; ++i) rig.write(reg::dma_start, count);
    rig.await_interrupt(reg::interrupts_dma_error);
    rig.expect_broken(ProtocolRule::one_dma_list);
  });
  add("stays_within_mapped_memory", [](Rig& rig) {
    rig.need_bare_function();
    rig.attach();
    const DmaDescriptor across_the_end{
        rig.data.address + Rig::data_bytes - 2, free_address, 4, DmaKind::from_tile, 0, 0, 1};
    expect_failure(rig, rig.try_transfer({across_the_end}), FaultCause::bad_dma, ProtocolRule::map_before_dma);
  });
  add("unmapped_data_faults", [](Rig& rig) {
    rig.need_bare_function();
    rig.attach();
    const DmaDescriptor descriptor = to_tile(rig);
    rig.transfer({descriptor});
    rig.bus().unmap(rig.data);
    const ipusim_driver_status status = rig.try_transfer({descriptor});
    rig.expect_register(reg::fault_value, descriptor.host_address);
    expect_failure(rig, status, FaultCause::bad_dma, ProtocolRule::map_before_dma);
  });
  add("unmapped_list_faults", [](Rig& rig) {
    rig.need_bare_function();
    rig.attach();
    rig.bus().unmap(rig.data);
    expect_failure(rig, rig.try_transfer(rig.data.address, 1), FaultCause::bad_dma, ProtocolRule::map_before_dma);
  });
  add("needs_bus_mastering", [](Rig& rig) {
    rig.attach();
    rig.write(pci::Region::config, pci::command_offset, 2, pci::command_memory);
    const ipusim_driver_status status = rig.try_transfer({to_tile(rig)});
    rig.enable();
    expect_failure(rig, status, FaultCause::bad_dma, ProtocolRule::enable_bus_master);
  });
  add("running_tiles_are_off_limits", [](Rig& rig) {
    rig.boot();
    rig.release(word_for(Task::spin));
    rig.transfer({to_tile(rig)});
    rig.expect_broken(ProtocolRule::leave_running_tiles_alone);
  });
}

}  // namespace

void add_dma_requirements(Requirements& all) {
  const Group add(all, "dma", "device.md#dma");
  add_transfers(add);
  add_bad_descriptors(add);
  add_bad_lists(add);
}

}  // namespace ipusim::conformance
