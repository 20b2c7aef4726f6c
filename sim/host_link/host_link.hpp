#pragma once

#include "sim/host_link/dma_engine.hpp"
#include "sim/host_link/register_bank.hpp"
#include "sim/host_link/stream_engine.hpp"
#include "sim/host_link/streaming_memory.hpp"
#include "sim/sequencer.hpp"

namespace ipusim::sim {

/// The PCIe function: configuration space, registers, DMA, streams and interrupts.
class HostLink : public sc_core::sc_module {
 public:
  /// Host accesses, at pci::address_of.
  tlm_utils::simple_target_socket<HostLink> target{"target"};
  /// An interrupt is a write of its MSI-X vector, a uint32_t, to address 0.
  tlm_utils::simple_initiator_socket<HostLink> interrupt{"interrupt"};

  ConfigSpace config;
  HostMemoryPort host_memory;
  StreamingMemory streaming_memory;
  DmaEngine dma;
  StreamEngine streams;

  HostLink(const sc_core::sc_module_name& name, const Machine& machine, Sequencer& sequencer,
           std::span<const std::unique_ptr<Chip>> chips);

  /// A function-level reset: CONTROL's clear and discard, and the configuration space too.
  void reset();

 private:
  SC_HAS_PROCESS(HostLink);

  void wire_status();
  void wire_commands();
  void transport(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay);
  void control(uint64_t command);
  void look_at_rings();
  void set_alarm(uint64_t cycles);
  void start_tiles();
  void clear();
  /// Faults the device unless a write to `reg` was `allowed`.
  bool require(bool allowed, const Register& reg);
  Sequencer::RunSettings run_settings();
  TileCore* selected_tile();
  [[nodiscard]] uint64_t first_pending_console() const;
  void raise(uint64_t bits);
  void signal_if_enabled(uint64_t bits);
  void alarm_expired() { raise(reg::interrupts_alarm); }

  const Machine& machine_;
  Sequencer& sequencer_;
  std::span<const std::unique_ptr<Chip>> chips_;
  RegisterBank registers_;
  std::string description_;
  std::vector<std::byte> msix_table_;
  sc_core::sc_event alarm_;
};

}  // namespace ipusim::sim
