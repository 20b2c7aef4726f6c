#pragma once

/// @file
/// Connects the driver to a device through the interconnect and memory of the user's own SystemC platform.

#include <tlm_utils/simple_initiator_socket.h>
#include <tlm_utils/simple_target_socket.h>

#include <map>
#include <vector>

#include "driver/bus.hpp"

namespace ipusim::cosim {

/// The driver's bus for a host that is a thread of your own platform. Use it from one SC_THREAD: it waits out the
/// delays that your interconnect adds.
///
/// The driver keeps pointers to its buffers, and a memory may withdraw DMI or have none. So the driver gets copies, and
/// the bus keeps those in step with the memory: by DMI, or else by debug transport, or else by transactions.
class PlatformBus : public sc_core::sc_module, public driver::Bus {
 public:
  /// Bind this to the interconnect through which the device and the memory are reached.
  tlm_utils::simple_initiator_socket<PlatformBus> socket{"socket"};
  /// Any write here is the device's interrupt.
  tlm_utils::simple_target_socket<PlatformBus> interrupt{"interrupt"};

  /// Where the device and the driver's memory lie in the platform's address space.
  struct AddressMap {
    /// Where the device's `target` socket has its address 0. It takes `device_bytes` from there.
    uint64_t device;
    /// The memory that the driver may use, at the same addresses for the device.
    uint64_t memory;
    uint64_t memory_bytes;
  };
  /// The size of the address range that the device needs.
  static constexpr uint64_t device_bytes = pci::address_of(pci::Region::config, pci::size_of(pci::Region::config));

  PlatformBus(const sc_core::sc_module_name& name, const AddressMap& addresses);

  driver::Status read(pci::Region region, uint64_t offset, std::span<std::byte> data) override;
  driver::Status write(pci::Region region, uint64_t offset, std::span<const std::byte> data) override;
  driver::Status map(size_t bytes, driver::DmaBuffer& buffer) override;
  void unmap(const driver::DmaBuffer& buffer) override { buffers_.erase(buffer.address); }
  driver::Status map_streaming(size_t bytes, driver::DmaBuffer& buffer) override;
  driver::Status sync_for_device(const driver::DmaBuffer& part) override { return copy(part, true); }
  driver::Status sync_for_host(const driver::DmaBuffer& part) override { return copy(part, false); }
  driver::Status wait(bool& interrupted) override;

 private:
  struct Buffer {
    /// The driver's copy.
    std::vector<std::byte> bytes;
    /// For a coherent buffer, this is what the copy and the memory last had in common. Otherwise it is empty.
    std::vector<std::byte> common;
  };

  driver::Status access(tlm::tlm_command command, pci::Region region, uint64_t offset, std::span<std::byte> data);
  driver::Status transact(tlm::tlm_command command, uint64_t address, std::span<std::byte> data);
  /// Copies a part of a buffer to the memory, or from it.
  driver::Status copy(driver::DmaBuffer part, bool write);
  /// Returns null if the memory grants no DMI for this address.
  const tlm::tlm_dmi* dmi_for(uint64_t address, bool write);
  void invalidate_dmi(sc_dt::uint64 first, sc_dt::uint64 last);
  /// These two pass on the changes that the driver, or the device, has made to the coherent buffers.
  driver::Status publish();
  driver::Status refresh();
  void signal(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay);

  AddressMap addresses_;
  /// These are by their addresses.
  std::map<uint64_t, Buffer> buffers_;
  std::vector<tlm::tlm_dmi> dmi_;
  sc_core::sc_event signalled_;
  bool interrupted_ = false;
  sc_core::sc_time interrupt_time_;
};

}  // namespace ipusim::cosim
