#pragma once

#include "sim/base/register_bank.hpp"
#include "sim/board/board_controller.hpp"
#include "sim/host_link/alarm.hpp"
#include "sim/host_link/dma_engine.hpp"
#include "sim/host_link/msix.hpp"
#include "sim/host_link/stream_engine.hpp"
#include "sim/host_link/streaming_memory.hpp"
#include "sim/schedule/scheduler.hpp"

namespace ipusim::sim {

/// The PCIe function: configuration space, registers, DMA, streams and interrupts.
class HostLink : public sc_core::sc_module {
 public:
  /// Host accesses, at pci::address_of.
  tlm_utils::simple_target_socket<HostLink> target{"target"};

  DeviceClock clock;
  ConfigSpace config;
  ProtocolMonitor monitor;
  Msix msix;
  HostMemoryPort host_memory;
  StreamingMemory streaming_memory;
  DmaEngine dma;
  StreamEngine streams;

  /// What the device has to say about a fault, if anything.
  std::function<std::string(const Fault&)> explain;
  /// Told of what a fault may be timed by.
  std::function<void(InjectedFault::Event)> on_event;
  /// Loads the checkpoint that DMA has written. Throws Trap.
  std::function<void()> load_checkpoint;
  /// RTL works on values, so a device with any has no timing-only runs.
  bool has_rtl = false;

  HostLink(const sc_core::sc_module_name& name, const Machine& machine, Scheduler& scheduler, Chips chips,
           BoardController& board, OutboundThread& outbound);

  /// A function-level reset: everything is as at power-on, apart from the error counters.
  void reset();
  /// Out of its slot, the function reads as all ones, ignores writes and reaches nothing.
  void set_removed(bool removed);
  /// Gives the chips what CHECK asks for, as if it had just been written.
  void apply_checks();
  [[nodiscard]] bool removed() const { return host_memory.cut_off; }

 private:
  void wire_status();
  void wire_commands();
  void wire_mailbox();
  bool access(pci::Region region, uint64_t offset, std::span<std::byte> data, bool write);
  bool read_description(uint64_t offset, std::span<std::byte> data);
  void start_dma(uint64_t count);
  void release_tiles(uint64_t syncs);
  void stop();
  void transport(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay);
  unsigned debug_transport(tlm::tlm_generic_payload& payload);
  void control(uint64_t command);
  void look_at_rings();

  void start_tiles();
  /// Throws Trap.
  std::vector<ChipSet> read_sync_groups(uint64_t table, uint64_t rows);
  void set_timing_only(bool timing_only);
  void clear();
  void restore();
  void resume();
  void check_codelet(uint64_t value);
  /// Unless a write to `reg` keeps the rule, the device faults.
  bool require(bool kept, ProtocolRule rule, const Register& reg);
  void check_dma_is_over();
  Scheduler::RunSettings run_settings();
  const RunCounters& run_counters();
  /// These return null unless TILE_SELECT names one that this device simulates.
  Chip* selected_chip();
  Core* selected_tile();
  [[nodiscard]] uint64_t first_pending_console() const;
  void raise(uint64_t bits);
  void signal_if_enabled(uint64_t bits);

  const Machine& machine_;
  Scheduler& scheduler_;
  Chips chips_;
  BoardController& board_;
  RegisterBank registers_{reg::all};
  std::string description_;
  Codelets codelets_;
  /// One access may read all the counters, and adding them up over the chips is slow, so it is done once for each.
  std::optional<RunCounters> run_counters_;

  Alarm alarm_{"alarm", machine_, clock};
};

}  // namespace ipusim::sim
