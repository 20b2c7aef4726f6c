#pragma once

#include <tlm_utils/multi_passthrough_target_socket.h>

#include <map>

#include "sim/blocks/replacements.hpp"
#include "sim/chip/beyond_chip.hpp"
#include "sim/host_link/host_memory_port.hpp"
#include "sim/host_link/sparse_memory.hpp"
#include "spec/host_memory.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::sim {

/// The DDR behind the gateways. Each chip has its own part, and the chips of one gateway share its rate.
///
/// RTL, or a model behind `socket`, may hold the data instead. The copy here then only tells which bytes were written.
class StreamingMemory : public sc_core::sc_module, public RemoteControl {
 public:
  /// From each chip and from the DMA engine, at RemoteControl::address_of.
  tlm_utils::multi_passthrough_target_socket<StreamingMemory> data{"data"};
  /// To a model of the memory, if one is bound. The chips' parts follow one another from address 0.
  tlm_utils::simple_initiator_socket_optional<StreamingMemory> socket{"socket"};

  /// The value of the `rtl_error` fault for a transaction that fails at `socket`.
  static constexpr uint64_t fault_value = ~uint64_t{1};

  StreamingMemory(const sc_core::sc_module_name& name, const Machine& machine, HostMemoryPort& host);

  /// Asks for a replacement, which then holds the data and gives the rate. Throws InputError.
  void attach(blocks::Replacements& replacements);

  /// `table` is the host address of `buffers` RemoteExtents.
  void begin_run(uint64_t table, uint64_t buffers);
  [[nodiscard]] bool contains(uint64_t offset, uint64_t bytes) const;
  void discard(ChipId chip, uint64_t offset, uint64_t bytes) { memory_.discard(address_of(chip, offset), bytes); }
  void clear() { memory_ = {}; }
  /// It has what the run has booked and looked up, and not the contents. Reading needs a `begin_run` first.
  void archive(Archive& archive);
  SparseMemory& contents() { return memory_; }
  /// When the memory at a chip's gateway is next free.
  Cycles& free_at(ChipId chip) { return free_[chip.value / machine_.host.chips_per_link]; }
  /// Says what the last fault with `fault_value` was.
  [[nodiscard]] const std::string& complaint() const { return complaint_; }

  uint64_t locate(ChipId chip, uint32_t buffer, int32_t row, uint32_t offset, uint32_t bytes) override;
  void forget(uint64_t address, uint32_t bytes) override { memory_.forget(address, bytes); }
  void complete() override;
  void end_transfer() override;
  Cycles book(ChipId chip, int64_t bytes, Cycles time) override;

 private:
  void transport(int port, tlm::tlm_generic_payload& payload, sc_core::sc_time& delay);
  void end_of_elaboration() override;
  void complete_in_rtl();
  void complete_at_socket();

  const Machine& machine_;
  /// There is one for each chip if the memory is RTL, and otherwise none.
  std::vector<blocks::MappedDevice*> designs_;
  /// The accesses, all of one chip, that the RTL or the model behind the socket has yet to see.
  std::vector<blocks::Access> pending_;
  ChipId pending_chip_;
  /// What the RTL's clocks, and the targets of transactions, have taken since the last booking.
  Cycles unbooked_;
  sc_core::sc_time latency_;
  std::string complaint_;
  /// The entries of the table that this run has read.
  std::map<uint32_t, RemoteExtent> extents_;
  HostMemoryPort& host_;
  SparseMemory memory_;
  uint64_t table_ = 0;
  uint64_t buffers_ = 0;
  /// When each gateway's memory is next free.
  std::array<Cycles, max_chips> free_{};
};

}  // namespace ipusim::sim
