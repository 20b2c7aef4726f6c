#pragma once

#include <chrono>

#include "driver/bus.hpp"
#include "spec/machine/machine.hpp"
#include "tools/conformance/requirement.hpp"

namespace ipusim::conformance {

/// The suite's own way to the device, past the driver under test. Its calls throw Unmet if the bus fails.
class Probe {
 public:
  /// Changes what a read gives, to make the device seem another.
  std::function<void(pci::Region, uint64_t offset, std::span<std::byte>)> disguise;
  /// Called after each of the driver's reads of INTERRUPTS.
  std::function<void()> after_interrupts_read;

  /// If the device `is_kernels`, a kernel's driver owns its configuration space, its MSI-X table and its DMA mappings.
  Probe(driver::Bus& bus, bool is_kernels);
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;

  /// What the driver is given. Its `wait` fails once nothing has happened on the device for a while.
  [[nodiscard]] const ipusim_bus& driver_bus() const { return driver_bus_; }
  /// Whether that has happened.
  [[nodiscard]] bool waited_in_vain() const { return waited_in_vain_; }
  driver::Bus& bus() { return bus_; }
  [[nodiscard]] bool is_kernels() const { return is_kernels_; }
  /// Throws Skipped if the device is a kernel's.
  void need_bare_function() const;
  /// Whether the driver has written CONTROL.stop, and has read nothing since.
  [[nodiscard]] bool has_unflushed_stop() const { return has_unflushed_stop_; }

  uint64_t read(pci::Region region, uint64_t offset, size_t bytes);
  void write(pci::Region region, uint64_t offset, size_t bytes, uint64_t value);
  uint64_t read(const Register& reg) { return read(pci::Region::registers, reg.offset, sizeof(uint64_t)); }
  void write(const Register& reg, uint64_t value) {
    write(pci::Region::registers, reg.offset, sizeof(uint64_t), value);
  }
  template <typename Value>
  void expect_register(const Register& reg, Value value) {
    expect(reg.name, read(reg), value);
  }

  /// Sets the bits of the PCI command register that every driver needs.
  void enable();
  void reset_function();
  Machine read_machine();
  driver::DmaBuffer map(size_t bytes);

  /// Lets the device run until the condition holds. Throws Unmet, naming `what`, if it comes to rest first.
  void await(std::string_view what, const std::function<bool()>& condition);
  /// Until one of the bits of INTERRUPTS is set, and leaves it so.
  void await_interrupt(uint64_t bits);
  void await_state(DeviceState state);
  /// Lets so many cycles pass, by the alarm, whose interrupt it clears.
  void pass(uint64_t cycles);
  /// Whether an MSI-X message has come since the last call, to anyone's wait.
  bool take_message();

 private:
  driver::Status wait(bool& interrupted);

  driver::Bus& bus_;
  ipusim_bus driver_bus_;
  bool is_kernels_;
  bool has_unflushed_stop_ = false;
  bool message_ = false;
  bool waited_in_vain_ = false;
  uint64_t last_clock_ = 0;
  int quiet_waits_ = 0;
  std::chrono::steady_clock::time_point quiet_since_;
};

}  // namespace ipusim::conformance
