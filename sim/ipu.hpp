#pragma once

/// @file
/// The SystemC module of the whole device, for use in a virtual platform. docs/platforms.md is the manual.

#include "sim/checkpointer.hpp"
#include "sim/debug/instruction_log.hpp"
#include "sim/fault_injector.hpp"
#include "sim/rtl/instances.hpp"

namespace ipusim::sim {

/// Another name for the Scheduler, which programs may use.
using Sequencer = Scheduler;

/// The whole device, as one PCIe function. Its sockets follow TLM-2.0's base protocol, loosely timed. Targets
/// may wait or annotate delays, and both count in the cycles.
class Ipu : public sc_core::sc_module {
 public:
  /// Host accesses to configuration space and BARs, at pci::address_of. Debug transport can read them.
  tlm::tlm_target_socket<> target{"target"};
  /// The device's accesses to host memory.
  tlm::tlm_initiator_socket<> dma{"dma"};
  /// An interrupt is a write of the MSI-X entry's data, a uint32_t, to the entry's address. Both start as 0.
  tlm::tlm_initiator_socket<> interrupt{"interrupt"};
  /// If a memory is bound here, it holds the streaming memory, with the chips' parts one after another from address 0.
  tlm::tlm_initiator_socket<32, tlm::tlm_base_protocol_types, 1, sc_core::SC_ZERO_OR_MORE_BOUND> streaming_memory{
      "streaming_memory"};

  /// If set, it receives a sentence for each rule of the device's interface that the driver breaks.
  std::function<void(const std::string&)> on_broken_rule;
  /// If set, it receives what the board's firmware prints, and the reason if that firmware dies.
  std::function<void(const std::string&)> on_board_notice;

  /// Builds the device. A machine that leaves `chips` open gets one chip. With `peers`, which must outlive the device,
  /// it simulates only its share of the chips. Throws InputError if the machine's setup names a part that it lacks, or
  /// a file that cannot be opened.
  Ipu(const sc_core::sc_module_name& name, Machine machine, const TileBinder& binder = {}, Peers* peers = nullptr,
      const SyncBinder& sync_binder = {});

  /// Performs a PCIe function-level reset.
  void reset();
  /// Puts a removed device back in its slot, and then resets it.
  void power_cycle();

  // For tools, which need no sockets and take no simulated time.

  [[nodiscard]] const Machine& machine() const { return machine_; }
  /// Returns the injector with which a platform arms hardware faults.
  FaultInjector& faults() { return faults_; }
  /// Whether this device simulates the chip, as it does unless it has `peers`.
  [[nodiscard]] bool holds(ChipId id) const { return chips_.at(id.value)->here() != nullptr; }
  /// Returns the model of a chip. Throws InputError unless this device `holds` it.
  Chip& chip(ChipId id);
  [[nodiscard]] const ChipHealth& health(ChipId id) const { return chips_.at(id.value)->health; }
  rtl::Instances& rtl() { return rtl_; }
  BoardController& board() { return board_; }
  DeviceClock& clock() { return host_link_.clock; }
  /// Whether the host has stopped the work whose transaction is now under way. Its target may then give up.
  [[nodiscard]] bool has_abandoned_transaction() const { return outbound_.is_cancelled(); }
  LinkNetwork& links() { return links_; }
  Scheduler& scheduler() { return scheduler_; }
  /// Another name for `scheduler`, which programs may use.
  Scheduler& sequencer() { return scheduler_; }
  [[nodiscard]] const HostLink& host_link() const { return host_link_; }

 private:
  Machine machine_;
  CodeCache code_;
  ExchangePlans plans_;
  rtl::Instances rtl_;
  std::vector<std::unique_ptr<SystemChip>> chips_;
  LinkNetwork links_;
  OutboundThread outbound_{"outbound"};
  Scheduler scheduler_;
  BoardController board_;
  HostLink host_link_;
  FaultInjector faults_;
  Checkpointer checkpointer_;
  std::list<InstructionLog> instruction_logs_;
};

/// Runs the SystemC kernel through its next pending activity. Returns false if nothing is pending.
bool advance_simulation();

}  // namespace ipusim::sim
