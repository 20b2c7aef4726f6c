#pragma once

#include "sim/host_link/host_link.hpp"

namespace ipusim::sim {

/// The whole device, as one PCIe function. Its sockets follow TLM-2.0's base protocol, loosely timed.
class Ipu : public sc_core::sc_module {
 public:
  /// Host accesses to configuration space and BARs, at pci::address_of.
  tlm::tlm_target_socket<> target{"target"};
  /// The device's accesses to host memory.
  tlm::tlm_initiator_socket<> dma{"dma"};
  /// An interrupt is a write of its MSI-X vector, a uint32_t, to address 0.
  tlm::tlm_initiator_socket<> interrupt{"interrupt"};

  /// A machine that leaves `chips` open gets one.
  Ipu(const sc_core::sc_module_name& name, Machine machine, const TileBinder& binder = {});

  /// A function-level reset.
  void reset() { host_link_.reset(); }

 private:
  Machine machine_;
  CodeCache code_;
  std::vector<std::unique_ptr<Chip>> chips_;
  LinkNetwork links_;
  Sequencer sequencer_;
  HostLink host_link_;
};

/// Runs the kernel through the next thing that is due. False if nothing is.
bool advance_simulation();

}  // namespace ipusim::sim
