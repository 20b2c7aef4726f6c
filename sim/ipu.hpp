#pragma once

#include "sim/debug/instruction_log.hpp"
#include "sim/fault_injector.hpp"

namespace ipusim::sim {

/// The whole device, as one PCIe function. Its sockets follow TLM-2.0's base protocol, loosely timed.
class Ipu : public sc_core::sc_module {
 public:
  /// Host accesses to configuration space and BARs, at pci::address_of.
  tlm::tlm_target_socket<> target{"target"};
  /// The device's accesses to host memory.
  tlm::tlm_initiator_socket<> dma{"dma"};
  /// An interrupt is a write of the MSI-X entry's data, a uint32_t, to the entry's address. Both start as 0.
  tlm::tlm_initiator_socket<> interrupt{"interrupt"};

  /// Told, in a sentence, of each rule that the driver breaks, and what the board's firmware prints or dies of.
  std::function<void(const std::string&)> on_broken_rule;
  std::function<void(const std::string&)> on_board_notice;

  /// A machine that leaves `chips` open gets one. Throws InputError if its setup names what it lacks or cannot open.
  /// With `peers`, which must outlive it, it simulates only its share of the chips.
  Ipu(const sc_core::sc_module_name& name, Machine machine, const TileBinder& binder = {}, Peers* peers = nullptr);

  /// A function-level reset.
  void reset();
  /// The same, after putting a removed device back in its slot.
  void power_cycle();

  // For tools, which need no sockets and take no simulated time.

  [[nodiscard]] const Machine& machine() const { return machine_; }
  FaultInjector& faults() { return faults_; }
  Chip& chip(ChipId id) { return *chips_.at(id.value); }
  rtl::Instances& rtl() { return rtl_; }
  LinkNetwork& links() { return links_; }
  Sequencer& sequencer() { return sequencer_; }
  [[nodiscard]] const HostLink& host_link() const { return host_link_; }

 private:
  Machine machine_;
  CodeCache code_;
  rtl::Instances rtl_;
  std::vector<std::unique_ptr<Chip>> chips_;
  LinkNetwork links_;
  Sequencer sequencer_;
  BoardController board_;
  HostLink host_link_;
  FaultInjector faults_;
  std::list<InstructionLog> instruction_logs_;
};

/// Runs the kernel through the next thing that is due. False if nothing is.
bool advance_simulation();

}  // namespace ipusim::sim
