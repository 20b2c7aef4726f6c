#pragma once

#include <optional>

#include "sim/server/management.hpp"
#include "sim/server/pace.hpp"
#include "sim/server/session.hpp"

namespace ipusim::sim {

/// A simulated device behind a vfio-user socket. It alternates between the socket and the SystemC kernel on one
/// thread, and sleeps when neither has anything to do. Simulated time stands still meanwhile.
class Server : public sc_core::sc_module {
 public:
  Server(const sc_core::sc_module_name& name, const Machine& machine, Peers* peers = nullptr);

  Ipu& ipu() { return ipu_; }
  Management& management() { return management_; }

  /// Serves one client until it leaves. The device is then as the client left it, and stands still.
  void serve(FileDescriptor client);
  /// Serves whoever connects, one at a time; others are told EBUSY. Each finds the device as at power-on.
  [[noreturn]] void share(const FileDescriptor& listener);

 private:
  /// Deals with one event of the sockets, and runs the kernel for a moment.
  void turn();
  void add_owner_waits();
  void accept(int listener);
  /// When a connection first speaks.
  void admit(std::list<FileDescriptor>::iterator caller);
  void begin_session(FileDescriptor client);
  void end_session();
  bool access(pci::Region region, uint64_t offset, std::span<std::byte> data, bool write);
  void enable_msix(bool enable);
  void access_host_memory(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay);
  void signal(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay);

  tlm_utils::simple_initiator_socket<Server> host_{"host"};
  tlm_utils::simple_target_socket<Server> memory_{"memory"};
  tlm_utils::simple_target_socket<Server> interrupts_{"interrupts"};
  Ipu ipu_;
  Pace pace_{ipu_};
  Management management_;
  Waits waits_;
  std::optional<Session> session_;
  pid_t owner_ = 0;
  /// A child of the owner may keep its socket open after its death.
  FileDescriptor owner_watch_;
  /// Connections that have said nothing yet.
  std::list<FileDescriptor> callers_;
  bool used_ = false;
};

}  // namespace ipusim::sim
