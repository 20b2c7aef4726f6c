#include "tools/conformance/rig.hpp"

namespace ipusim::conformance {
namespace {

using pci::Region;

void check_reset_value(Rig& rig, const Register& reg) {
  // Values that a reset must undo.
  rig.boot();
  rig.run(word_for(Task::bad_load), DeviceState::faulted);
  if (reg.access == RegisterAccess::read_write) rig.write(reg, reg.mask);
  rig.reset_function();
  rig.enable();
  rig.expect_register(reg, reg.reset);
}

void check_read_write(Rig& rig, const Register& reg) {
  constexpr uint64_t pattern = 0x0123'4567'89ab'cdef;
  for (const uint64_t value : {pattern & reg.mask, ~pattern & reg.mask}) {
    rig.write(reg, value);
    rig.expect_register(reg, value);
  }
  rig.write(Region::registers, reg.offset, 4, 0);
  rig.expect_register(reg, ~pattern & reg.mask & ~uint64_t{0xffffffff});
}

void check_read_only(Rig& rig, const Register& reg) {
  const uint64_t before = rig.read(reg);
  rig.write(reg, ~before);
  const uint64_t after = rig.read(reg);
  // Two of them move by themselves: with time, and with this very write.
  const bool moves = reg.offset == reg::clock.offset || reg.offset == reg::broken_rule.offset ||
                     reg.offset == reg::broken_rules.offset;
  expect(moves ? after != (~before & reg.mask) : after == before, "a write leaves it alone");
  rig.expect_broken(ProtocolRule::respect_access_kinds);
}

void check_write_one_to_clear(Rig& rig, const Register& reg) {
  rig.write(reg::alarm, 1);
  rig.await_interrupt(reg::interrupts_alarm);
  rig.write(reg, reg.mask & ~reg::interrupts_alarm);
  rig.expect_register(reg, reg::interrupts_alarm);
  rig.write(reg, reg::interrupts_alarm);
  rig.expect_register(reg, 0);
}

void check_access(Rig& rig, const Register& reg) {
  rig.enable();
  switch (reg.access) {
    case RegisterAccess::read_write: return check_read_write(rig, reg);
    case RegisterAccess::read_only: return check_read_only(rig, reg);
    case RegisterAccess::write_one_to_clear: return check_write_one_to_clear(rig, reg);
    case RegisterAccess::write_only:
      rig.write(reg, 0);
      rig.expect_register(reg, 0);
      rig.expect_register(reg::state, DeviceState::idle);
      return rig.expect_broken(ProtocolRule::respect_access_kinds);
  }
}

}  // namespace

void add_register_requirements(Requirements& all) {
  const Group add(all, "register", "device.md#registers");
  for (const Register& reg : reg::all) {
    if (reg.has_reset && reg.access != RegisterAccess::write_only)
      add(fmt::format("{}.reset_value", reg.name), [&reg](Rig& rig) { check_reset_value(rig, reg); });
    add(fmt::format("{}.access", reg.name), [&reg](Rig& rig) { check_access(rig, reg); });
  }
  add("halves_read_as_the_whole", [](Rig& rig) {
    rig.enable();
    expect("ID",
           rig.read(Region::registers, reg::id.offset + 4, 4) << 32 | rig.read(Region::registers, reg::id.offset, 4),
           reg::id.reset);
  });
  add("one_read_spans_registers", [](Rig& rig) {
    rig.enable();
    std::array<uint64_t, 2> values{};
    expect(rig.bus().read(Region::registers, reg::id.offset, std::as_writable_bytes(std::span(values))) ==
               driver::Status::ok,
           "the read is accepted");
    expect(values[0] == reg::id.reset && values[1] == reg::version.reset, "it gives ID and VERSION");
  });
  add("misaligned_access_is_refused", [](Rig& rig) {
    rig.need_bare_function();
    rig.enable();
    std::array<std::byte, 4> word{};
    expect(rig.bus().read(Region::registers, reg::id.offset + 2, word) == driver::Status::refused,
           "the read is refused");
    rig.expect_broken(ProtocolRule::align_accesses);
  });
  add("holes_read_as_zero", [](Rig& rig) {
    const uint64_t hole = pci::size_of(Region::registers) - 8;
    rig.enable();
    rig.write(Region::registers, hole, 8, 1);
    expect("the hole", rig.read(Region::registers, hole, 8), 0);
    rig.expect_broken(ProtocolRule::access_known_registers);
  });
  add("reserved_bits_read_as_zero", [](Rig& rig) {
    rig.enable();
    rig.write(reg::interrupt_enable, ~uint64_t{0});
    rig.expect_register(reg::interrupt_enable, reg::interrupt_enable.mask);
    rig.expect_broken(ProtocolRule::keep_reserved_bits_zero);
  });
}

}  // namespace ipusim::conformance
