#pragma once

#include <optional>

#include "sim/ipu.hpp"
#include "sim/server/session.hpp"

namespace ipusim::sim {

/// A simulated device behind a vfio-user socket. It alternates between the socket and the SystemC kernel on one
/// thread, and sleeps when neither has anything to do. Simulated time stands still meanwhile.
class Server : public sc_core::sc_module {
 public:
  Server(const sc_core::sc_module_name& name, const Machine& machine);

  /// Serves one client until it leaves. The device keeps its state, as the protocol asks, but stands still.
  /// Whoever connects to `listener` meanwhile is told EBUSY.
  void serve(FileDescriptor client, int listener = -1);

 private:
  void access_host_memory(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay);
  void signal(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay);

  tlm_utils::simple_initiator_socket<Server> host_{"host"};
  tlm_utils::simple_target_socket<Server> memory_{"memory"};
  tlm_utils::simple_target_socket<Server> interrupts_{"interrupts"};
  Ipu ipu_;
  std::optional<Session> session_;
};

}  // namespace ipusim::sim
