#pragma once

#include "spec/host_memory.hpp"
#include "spec/mailbox.hpp"
#include "tools/conformance/exerciser.hpp"
#include "tools/conformance/probe.hpp"

namespace ipusim::conformance {

/// A device, as one requirement gets it.
struct Subject {
  driver::Bus& bus;
  /// Takes a fault in YAML. Empty if the device is not one that takes faults.
  std::function<void(const std::string&)> inject;
  /// See Probe.
  bool is_kernels = false;
};

/// A device with the driver under test, and the steps that requirements share. A `try_` function gives the driver's
/// status, and the others throw Unmet unless it is OK.
class Rig : public Probe {
 public:
  /// Longer than anything that a requirement waits for, in cycles.
  static constexpr uint64_t patience = uint64_t{1} << 40;
  static constexpr size_t data_bytes = 1 << 16;

  Rig(const Subject& subject, const ipusim_driver& driver);

  /// Checks a requirement, and then the protocol monitor.
  void check(const Requirement& requirement);
  /// The requirement breaks this rule on purpose, and the monitor must have named it.
  void expect_broken(ProtocolRule rule);

  /// These four throw Skipped.
  void inject(const std::string& fault);
  void need_chips(int64_t chips) const;
  void need_tiles(int64_t tiles) const;
  void need_streaming_memory() const;

  [[nodiscard]] const Machine& machine() const { return machine_; }
  [[nodiscard]] uint32_t last_tile() const { return machine_.chip.tiles - 1; }
  [[nodiscard]] uint64_t memory_top() const { return isa::memory_base + machine_.tile.memory; }

  ipusim_driver_status try_attach();
  void attach() { expect("attach", try_attach()); }
  ipusim_driver_status try_recover(ipusim_reset reset) { return given(driver_.recover, "recover")(self(), reset); }
  void recover(ipusim_reset reset) { expect("recover", try_recover(reset)); }
  ipusim_driver_status try_stop() { return given(driver_.stop, "stop")(self()); }
  void stop() { expect("stop", try_stop()); }

  /// Of the last command.
  ipusim_mailbox_reply reply{};
  ipusim_driver_status try_mailbox(MailboxCommand command, uint32_t first = 0, uint32_t second = 0,
                                   uint64_t timeout = patience);
  std::span<const uint64_t> mailbox(MailboxCommand command, uint32_t first = 0, uint32_t second = 0);

  /// DMA memory for the requirement's own use.
  driver::DmaBuffer data;
  /// Where `place` puts lists.
  [[nodiscard]] uint64_t list_address() const { return list_.address; }
  void place(std::span<const DmaDescriptor> list) const;
  /// A list that takes the host many seconds, and so is under way for as long as a requirement lasts. Returns its
  /// length.
  uint32_t place_endless_list();
  ipusim_driver_status try_transfer(uint64_t list, uint32_t count, uint64_t timeout = patience) {
    return given(driver_.transfer, "transfer")(self(), list, count, timeout);
  }
  ipusim_driver_status try_transfer(const std::vector<DmaDescriptor>& list);
  void transfer(const std::vector<DmaDescriptor>& list) { expect("transfer", try_transfer(list)); }
  void poke(TilePlace tile, uint32_t address, uint32_t value);
  uint32_t peek(TilePlace tile, uint32_t address);
  Notes notes_of(TilePlace tile);

  /// Loads the exerciser on the first tiles of the first chips, which `start` then uses.
  void load(uint32_t chips = 1, uint32_t tiles = 1);
  /// Attaches, loads, and runs to the first host sync.
  void boot(uint32_t chips = 1, uint32_t tiles = 1);
  void start(uint32_t word, uint64_t limit = 0);
  void release(uint32_t word, uint64_t limit = 0) {
    expect("release", given(driver_.release, "release")(self(), word, limit));
  }
  ipusim_driver_status try_wait(uint64_t& events) { return given(driver_.wait, "wait")(self(), &events); }
  /// Until the driver has reported one of these bits.
  void wait_for(uint64_t events);
  /// Until it reports a state interrupt, after which it must give this state.
  void wait_for(DeviceState state);
  /// Releases a task, and waits for the state.
  void run(uint32_t word, DeviceState state = DeviceState::at_host_sync);
  /// The driver must give the state `faulted`, and this cause.
  ipusim_fault expect_fault(FaultCause cause);
  /// Without a reset: the device loads a program, runs it on so many chips, and gives its result.
  void expect_working(uint32_t chips = 1);

 private:
  /// Throws Skipped if a partial driver lacks the function.
  template <typename Function>
  static Function* given(Function* function, std::string_view name) {
    if (function == nullptr) throw Skipped("the driver has no function '{}'", name);
    return function;
  }
  /// The first rule that the monitor has seen broken and the requirement has not expected, in words, or nothing.
  std::string broken_rule();
  void* self() { return state_.data(); }
  void expect_state(DeviceState state);

  const Subject& subject_;
  const ipusim_driver& driver_;
  std::vector<std::max_align_t> state_;
  Machine machine_;
  driver::DmaBuffer list_;
  driver::DmaBuffer staging_;
  uint32_t chips_ = 1;
  uint32_t tiles_ = 1;
  uint32_t entry_ = 0;
  uint64_t expected_rules_ = 0;
};

}  // namespace ipusim::conformance
