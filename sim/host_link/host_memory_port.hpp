#pragma once

#include <tlm_utils/simple_initiator_socket.h>

#include "sim/core/trap.hpp"
#include "sim/host_link/config_space.hpp"
#include "sim/transaction.hpp"

namespace ipusim::sim {

/// The device's view of host memory. Accesses throw Trap outside mapped memory, or if bus mastering is off.
class HostMemoryPort : public sc_core::sc_module {
 public:
  tlm_utils::simple_initiator_socket<HostMemoryPort> socket{"socket"};

  HostMemoryPort(const sc_core::sc_module_name& name, const ConfigSpace& config) : sc_module(name), config_(config) {}

  void access(uint64_t address, std::span<std::byte> data, bool write) {
    const auto command = write ? tlm::TLM_WRITE_COMMAND : tlm::TLM_READ_COMMAND;
    if (!config_.bus_master() || !transact(*socket[0], command, address, data))
      throw Trap(FaultCause::bad_dma, address);
  }

  template <typename Value>
  Value read(uint64_t address) {
    Value value{};
    access(address, storage_of(value), false);
    return value;
  }

 private:
  const ConfigSpace& config_;
};

}  // namespace ipusim::sim
