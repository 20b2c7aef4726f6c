#pragma once

#include <tlm_utils/simple_initiator_socket.h>

#include <utility>

#include "sim/base/outbound_thread.hpp"
#include "sim/base/trap.hpp"
#include "sim/host_link/protocol_monitor.hpp"

namespace ipusim::sim {

/// The device's view of host memory, for jobs of the outbound thread. Accesses throw Trap outside mapped memory, or if
/// bus mastering is off.
class HostMemoryPort : public sc_core::sc_module {
 public:
  tlm_utils::simple_initiator_socket<HostMemoryPort> socket{"socket"};

  ProtocolMonitor& monitor;
  OutboundThread& thread;

  /// The next access fails on the way.
  bool fail_next = false;
  /// All do.
  bool cut_off = false;
  uint64_t errors = 0;

  HostMemoryPort(const sc_core::sc_module_name& name, const ConfigSpace& config, ProtocolMonitor& protocol_monitor,
                 OutboundThread& outbound)
      : sc_module(name), monitor(protocol_monitor), thread(outbound), config_(config) {}

  /// `transact` is one of the thread's two ways to make a transaction.
  void access(uint64_t address, std::span<std::byte> data, bool write,
              decltype(&OutboundThread::transact) transact = &OutboundThread::transact) {
    if (std::exchange(fail_next, false) || cut_off) {
      ++errors;
      throw Trap(FaultCause::host_link_error, address);
    }
    if (config_.bus_master() && (thread.*transact)(*socket[0], address, data, write)) return;
    monitor.broke(config_.bus_master() ? ProtocolRule::map_before_dma : ProtocolRule::enable_bus_master,
                  "the device could not {} {} bytes at {:#x}", write ? "write" : "read", data.size(), address);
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
