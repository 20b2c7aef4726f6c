#pragma once

#include <functional>

#include "sim/chip/chip.hpp"
#include "sim/links/link_network.hpp"

namespace ipusim::sim {

/// Steps the chips in order of (cycle, chip), and joins them at syncs that span chips or include the host.
///
/// While anything waits for the host, in a stream or a console, everything stands still. A slow host therefore costs
/// wall time and never cycles.
class Sequencer : public sc_core::sc_module {
 public:
  /// When a gateway's parts are next free, and when the last output reaches the host.
  struct GatewayTimes {
    Cycles link_in, link_out, memory, delivered;
  };

  /// What the host link supplies.
  struct Hooks {
    /// Raises bits of INTERRUPTS.
    std::function<void(uint64_t)> interrupt;
    /// A run begins at this time.
    std::function<void(Cycles)> run_begins;
    /// When the link will have delivered all output.
    std::function<Cycles()> output_delivered;
    /// The chips, as bits, that a drain has brought to rest.
    std::function<uint64_t()> resting;
    /// Those of a chip's gateway here, and taking in another device's.
    std::function<GatewayTimes(ChipId)> gateway_times;
    std::function<void(ChipId, const GatewayTimes&)> book_gateway;
  } hooks;

  /// A chip is about to leave a sync, or the run to end, so many cycles into the run.
  std::function<void(Cycles)> on_sync = [](Cycles) {};

  struct RunSettings {
    uint32_t host_word;
    /// Zero is no limit.
    Cycles limit;
    bool tracing = false;
  };

  /// `peers` simulate the chips that are not here.
  Sequencer(const sc_core::sc_module_name& name, const Machine& machine, std::span<const std::unique_ptr<Chip>> chips,
            LinkNetwork& links, Peers* peers = nullptr);

  /// When idle.
  void start(uint32_t chips, uint32_t tiles, TileAddress entry, const RunSettings& settings);
  /// At a host sync. The run ends at the first host sync beyond `syncs`.
  void release_host(uint64_t syncs, const RunSettings& settings);
  /// Goes idle, from any state.
  void stop();
  /// Stops with this fault, unless there is one already.
  void fail(const Fault& fault);
  /// The host may have done what the chips wait for.
  void poke();

  [[nodiscard]] DeviceState state() const { return state_; }
  [[nodiscard]] const Fault& fault() const { return fault_; }
  [[nodiscard]] RunCounters counters() const;
  /// These two are of the last start, and outlast a stop.
  [[nodiscard]] const Fault& last_fault() const { return last_fault_; }
  [[nodiscard]] size_t started_chips() const { return started_chips_; }

 private:
  SC_HAS_PROCESS(Sequencer);

  void begin_run(Cycles time, const RunSettings& settings);
  void step();
  // These three are false if the device waits for its host.
  bool step_earliest();
  bool play_round();
  /// If the chip is at one.
  bool leave_sync(Chip& chip);
  /// Tells the host if a console or the trace is full.
  bool must_be_read(Chip& chip);
  void stop_with(const Fault& fault);
  [[nodiscard]] bool is_ready(const Chip& chip) const { return !held(chip) && chip.phase() != Chip::Phase::halted; }
  [[nodiscard]] Chip* earliest_ready() const;
  // Sets of chips are bits.
  static uint64_t bit_of(const Chip& chip) { return uint64_t{1} << chip.id().value; }
  [[nodiscard]] const Chip& latest(uint64_t group = ~uint64_t{0}) const;
  /// Whether it is at a sync that other chips, or the host, have yet to reach.
  [[nodiscard]] bool held(const Chip& chip) const;
  /// The chips that its present sync needs. Throws Trap.
  [[nodiscard]] uint64_t group_of(const Chip& chip) const;
  /// Those of them that are there.
  [[nodiscard]] uint64_t waiting_with(const Chip& chip) const;
  /// Has a group go on at `time`. The wait after its last chip counts towards `cause`.
  void join(uint64_t group, Cycles time, Cycles RunCounters::*cause);
  void join_group(const Chip& chip);
  void join_host();
  void end_run(DeviceState state);
  void carry_link_traffic(Cycles release);
  void enter(DeviceState state);

  /// Chooses the chips of the next round. False if none is ready.
  bool plan_round();
  /// Chips would be stepped in this order by a device that had them all.
  [[nodiscard]] std::pair<Cycles, ChipId> turn_of(const Chip& chip) const {
    return {turns_[chip.id().value], chip.id()};
  }
  [[nodiscard]] bool leads_its_gateway(const Chip& chip) const;
  void share_news();

  const Machine& machine_;
  std::span<const std::unique_ptr<Chip>> chips_;
  std::span<const std::unique_ptr<Chip>> active_;
  LinkNetwork& links_;
  sc_core::sc_event wake_;
  DeviceState state_ = DeviceState::idle;
  Fault fault_;
  Fault last_fault_;
  /// What the watchdog will report when it runs out.
  std::optional<Fault> hang_;
  size_t started_chips_ = 0;
  uint32_t started_tiles_ = 0;
  /// The present run began with a start, and not with a release.
  bool booting_ = false;
  Cycles run_start_;
  /// Chips whose present sync their whole group has reached, and those of them whose link messages are still to go.
  uint64_t joined_ = 0;
  uint64_t unposted_ = 0;
  uint64_t host_releases_ = 0;
  Cycles now_;
  Cycles limit_;
  Cycles deadline_;
  bool waiting_for_host_ = false;

  Peers* peers_;
  /// The chips of the present round, and those of them that this device has yet to step.
  uint64_t round_ = 0;
  uint64_t to_step_ = 0;
  /// By chip, the latest time that it has been at. One with I/O tiles can go back.
  std::array<Cycles, max_chips> turns_{};
};

}  // namespace ipusim::sim
