#pragma once

/// @file
/// Connects the driver directly to a SystemC device in the same process.

#include <map>

#include "driver/bus.hpp"
#include "sim/ipu.hpp"
#include "support/files.hpp"

namespace ipusim::cosim {

/// The driver's bus over TLM sockets, for a device in the same process. Use it from `sc_main`, outside any SystemC
/// process: it runs the kernel while the driver waits. Elaboration ends at its first use.
class TlmBus : public sc_core::sc_module, public driver::Bus {
 public:
  /// Binds to the sockets of `ipu`, which must outlive the bus.
  TlmBus(const sc_core::sc_module_name& name, sim::Ipu& ipu);

  driver::Status read(pci::Region region, uint64_t offset, std::span<std::byte> data) override;
  driver::Status write(pci::Region region, uint64_t offset, std::span<const std::byte> data) override;
  driver::Status map(size_t bytes, driver::DmaBuffer& buffer) override;
  void unmap(const driver::DmaBuffer& buffer) override;
  driver::Status wait(bool& interrupted) override;

 private:
  tlm::tlm_fw_transport_if<>* device();
  void access_memory(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay);
  void signal(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay);

  const sim::Ipu& ipu_;
  tlm_utils::simple_initiator_socket<TlmBus> host_{"host"};
  tlm_utils::simple_target_socket<TlmBus> memory_{"memory"};
  tlm_utils::simple_target_socket<TlmBus> interrupts_{"interrupts"};
  /// Addresses are never reused, so a stale one faults.
  uint64_t next_address_ = uint64_t{1} << 32;
  /// By the address that the device uses.
  std::map<uint64_t, Mapping> mappings_;
  bool interrupted_ = false;
};

}  // namespace ipusim::cosim
