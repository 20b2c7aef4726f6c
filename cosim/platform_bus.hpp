#pragma once

#include <tlm_utils/simple_initiator_socket.h>
#include <tlm_utils/simple_target_socket.h>

#include <map>

#include "driver/bus.hpp"

namespace ipusim::cosim {

/// The driver's bus for a host that is a thread of your own platform. Use it from one SC_THREAD: it waits out the
/// delays that your interconnect adds.
class PlatformBus : public sc_core::sc_module, public driver::Bus {
 public:
  /// To the interconnect, which has the device and the memory.
  tlm_utils::simple_initiator_socket<PlatformBus> socket{"socket"};
  /// Any write here is the device's interrupt.
  tlm_utils::simple_target_socket<PlatformBus> interrupt{"interrupt"};

  struct AddressMap {
    /// Where the device's `target` socket has its address 0. It takes `device_bytes` from there.
    uint64_t device;
    /// The memory that the driver may use, at the same addresses for the device. It must grant DMI.
    uint64_t memory;
    uint64_t memory_bytes;
  };
  static constexpr uint64_t device_bytes = pci::address_of(pci::Region::config, pci::size_of(pci::Region::config));

  PlatformBus(const sc_core::sc_module_name& name, const AddressMap& addresses);

  driver::Status read(pci::Region region, uint64_t offset, std::span<std::byte> data) override;
  driver::Status write(pci::Region region, uint64_t offset, std::span<const std::byte> data) override;
  driver::Status map(size_t bytes, driver::DmaBuffer& buffer) override;
  void unmap(const driver::DmaBuffer& buffer) override { taken_.erase(buffer.address); }
  driver::Status wait(bool& interrupted) override;

 private:
  driver::Status access(tlm::tlm_command command, pci::Region region, uint64_t offset, std::span<std::byte> data);
  void signal(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay);

  AddressMap addresses_;
  /// The ends of the buffers, by their starts.
  std::map<uint64_t, uint64_t> taken_;
  sc_core::sc_event signalled_;
  bool interrupted_ = false;
};

}  // namespace ipusim::cosim
