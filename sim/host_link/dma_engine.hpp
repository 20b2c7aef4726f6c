#pragma once

#include <tlm_utils/multi_passthrough_initiator_socket.h>

#include <functional>
#include <vector>

#include "sim/chip/system_chip.hpp"
#include "sim/host_link/checkpoint_buffer.hpp"
#include "sim/host_link/host_memory_port.hpp"
#include "sim/host_link/streaming_memory.hpp"
#include "spec/host_memory.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::sim {

/// Runs a list of DmaDescriptors between host memory and tiles or streaming memory.
class DmaEngine : public sc_core::sc_module {
 public:
  /// To the fabric of each chip that this device simulates, in order. A rank may have none.
  tlm_utils::multi_passthrough_initiator_socket_optional<DmaEngine> fabrics{"chips"};

  CheckpointBuffer checkpoint;

  std::function<void()> on_done;
  std::function<void(const Fault&)> on_fault;
  std::function<bool()> tiles_run;

  static constexpr uint64_t max_descriptors = 1 << 16;

  DmaEngine(const sc_core::sc_module_name& name, const Machine& machine, Chips chips, HostMemoryPort& host,
            StreamingMemory& remote);

  void start(uint64_t list, uint64_t count);
  void cancel();
  [[nodiscard]] bool busy() const { return busy_; }

 private:
  SC_HAS_PROCESS(DmaEngine);

  void post_step();
  /// This is a job of the outbound thread.
  void step();
  /// Returns the time on the link.
  Cycles transfer(const DmaDescriptor& descriptor);
  Cycles move_checkpoint(const DmaDescriptor& descriptor);
  Cycles take_trace(const DmaDescriptor& descriptor);
  /// Throws Trap if the descriptor reads bytes that a timing-only run has not computed.
  void check_known(const DmaDescriptor& descriptor, TileId tile) const;
  void reach_tiles(const DmaDescriptor& descriptor, tlm::tlm_command command, std::span<std::byte> data);
  /// Notes the broken rule, and returns the fault for the present descriptor.
  [[nodiscard]] Trap refusal(std::string_view why, ProtocolRule rule = ProtocolRule::valid_descriptors) const;

  const Machine& machine_;
  Chips chips_;
  /// The index in `fabrics` of each chip that is there.
  std::vector<int> ports_;
  HostMemoryPort& host_;
  StreamingMemory& remote_;
  tlm_utils::simple_initiator_socket<DmaEngine> remote_data_{"remote_data"};
  sc_core::sc_event wake_;
  bool busy_ = false;
  uint64_t next_ = 0;
  uint64_t remaining_ = 0;
  std::vector<std::byte> buffer_;
};

}  // namespace ipusim::sim
