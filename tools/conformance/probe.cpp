#include "tools/conformance/probe.hpp"

#include <utility>

#include "spec/machine/reader.hpp"
#include "tools/conformance/c_status.hpp"

namespace ipusim::conformance {
namespace {

using driver::Status;
using pci::Region;

Probe& probe_of(void* context) { return *static_cast<Probe*>(context); }

}  // namespace

Probe::Probe(driver::Bus& bus, bool is_kernels) : bus_(bus), driver_bus_{this}, is_kernels_(is_kernels) {
  driver_bus_.read = [](void* context, uint32_t number, uint64_t offset, void* data, size_t size) {
    Probe& probe = probe_of(context);
    const auto region = static_cast<Region>(number);
    const std::span bytes(static_cast<std::byte*>(data), size);
    const Status status = probe.bus_.read(region, offset, bytes);
    probe.has_unflushed_stop_ = false;
    if (probe.disguise) probe.disguise(region, offset, bytes);
    if (probe.after_interrupts_read && region == Region::registers && offset == reg::interrupts.offset)
      probe.after_interrupts_read();
    return to_c(status);
  };
  driver_bus_.write = [](void* context, uint32_t region, uint64_t offset, const void* data, size_t size) {
    Probe& probe = probe_of(context);
    const std::span bytes(static_cast<const std::byte*>(data), size);
    if (const uint64_t index = reg::control.offset - offset; Region{region} == Region::registers && index < size)
      probe.has_unflushed_stop_ |= (std::to_integer<uint64_t>(bytes[index]) & reg::control_stop) != 0;
    return to_c(probe.bus_.write(Region{region}, offset, bytes));
  };
  driver_bus_.map = [](void* context, size_t bytes, void** memory, uint64_t* address) {
    driver::DmaBuffer buffer;
    const Status status = probe_of(context).bus_.map(bytes, buffer);
    *memory = buffer.bytes.data();
    *address = buffer.address;
    return to_c(status);
  };
  driver_bus_.unmap = [](void* context, uint64_t address) { probe_of(context).bus_.unmap({{}, address}); };
  driver_bus_.wait = [](void* context, int* interrupted) {
    bool came = false;
    const Status status = probe_of(context).wait(came);
    *interrupted = came ? 1 : 0;
    return to_c(status);
  };
}

void Probe::need_bare_function() const {
  if (is_kernels_) throw Skipped("it needs what the kernel's driver keeps to itself");
}

uint64_t Probe::read(Region region, uint64_t offset, size_t bytes) {
  if (region == Region::msix) need_bare_function();
  uint64_t value = 0;
  expect("a read", to_c(bus_.read(region, offset, std::as_writable_bytes(std::span(&value, 1)).first(bytes))));
  return value;
}

void Probe::write(Region region, uint64_t offset, size_t bytes, uint64_t value) {
  if (region == Region::config || region == Region::msix) need_bare_function();
  expect("a write", to_c(bus_.write(region, offset, std::as_bytes(std::span(&value, 1)).first(bytes))));
}

void Probe::enable() {
  if (!is_kernels_) write(Region::config, pci::command_offset, 2, pci::command_memory | pci::command_bus_master);
}

void Probe::reset_function() {
  const auto bits = std::as_bytes(std::span(&pci::device_control_reset, 1));
  expect("a function-level reset", to_c(bus_.write(Region::config, pci::device_control_offset, bits)));
}

Machine Probe::read_machine() {
  std::string text(std::min(read(reg::description_bytes), pci::size_of(Region::description)), '\0');
  expect("reading the description", to_c(bus_.read(Region::description, 0, std::as_writable_bytes(std::span(text)))));
  return parse_machine(text, "the description");
}

driver::DmaBuffer Probe::map(size_t bytes) {
  driver::DmaBuffer buffer;
  expect("mapping memory", to_c(bus_.map(bytes, buffer)));
  return buffer;
}

void Probe::await(std::string_view what, const std::function<bool()>& condition) {
  for (bool interrupted = false; !condition();) {
    if (wait(interrupted) != Status::ok) throw Unmet("{} never came", what);
  }
}

void Probe::await_interrupt(uint64_t bits) {
  await(fmt::format("the interrupt {:#x}", bits), [&] { return (read(reg::interrupts) & bits) != 0; });
}

void Probe::await_state(DeviceState state) {
  await(fmt::format("the state {}", describe(state).name),
        [&] { return read(reg::state) == static_cast<uint64_t>(state); });
}

void Probe::pass(uint64_t cycles) {
  const uint64_t end = read(reg::clock) + cycles;
  write(reg::alarm, cycles + 1);
  await("the alarm", [&] { return (read(reg::interrupts) & reg::interrupts_alarm) != 0 && read(reg::clock) >= end; });
  write(reg::interrupts, reg::interrupts_alarm);
}

bool Probe::take_message() {
  // The read flushes posted writes.
  read(reg::id);
  bool interrupted = false;
  expect("a wait", to_c(bus_.wait(interrupted)));
  return std::exchange(message_, false) || interrupted;
}

/// A device in another process may be slow, but then it is also slow to answer a read.
Status Probe::wait(bool& interrupted) {
  constexpr int most_quiet_waits = 25;
  // In a guest without shared memory, CLOCK stands still for all the messages of a long DMA list.
  const std::chrono::milliseconds longest_quiet{is_kernels_ ? 60'000 : 500};
  Status status = bus_.wait(interrupted);
  message_ |= interrupted;
  uint64_t clock = last_clock_;
  if (status == Status::ok && !interrupted)
    status = bus_.read(Region::registers, reg::clock.offset, std::as_writable_bytes(std::span(&clock, 1)));
  const auto now = std::chrono::steady_clock::now();
  if (std::exchange(last_clock_, clock) != clock || interrupted) quiet_waits_ = 0;
  if (quiet_waits_++ == 0) quiet_since_ = now;
  waited_in_vain_ |= quiet_waits_ > most_quiet_waits && now - quiet_since_ > longest_quiet;
  return waited_in_vain_ ? Status::lost : status;
}

}  // namespace ipusim::conformance
