#pragma once

#include <tlm_utils/simple_initiator_socket.h>

#include "sim/base/outbound_thread.hpp"
#include "sim/host_link/protocol_monitor.hpp"

namespace ipusim::sim {

/// The function's one MSI-X vector: its table entry, its pending bit, and the message.
class Msix : public sc_core::sc_module {
 public:
  /// A message is a write of the entry's data, a uint32_t, to the entry's address.
  tlm_utils::simple_initiator_socket<Msix> socket{"socket"};

  /// The next so many messages never arrive.
  int64_t messages_to_lose = 0;

  Msix(const sc_core::sc_module_name& name, const ConfigSpace& config, TrafficLog& log, OutboundThread& outbound)
      : sc_module(name), config_(config), log_(log), outbound_(outbound) {}

  /// The table's BAR.
  void access(uint64_t offset, std::span<std::byte> data, bool write);
  /// Sends the message, or keeps it pending while it is masked.
  void signal();
  /// After any change of the masks or of the causes. A pending message goes, or lapses if it has lost its `cause`.
  void review(bool cause);
  void reset();
  /// Whether a message waits for the outbound thread.
  [[nodiscard]] bool is_sending() const { return outbound_.has_jobs_of(this); }

 private:
  struct Entry {
    uint64_t address = 0;
    uint32_t data = 0;
    uint32_t masked = 1;
  };

  const ConfigSpace& config_;
  TrafficLog& log_;
  OutboundThread& outbound_;
  Entry entry_;
  bool pending_ = false;
};

}  // namespace ipusim::sim
