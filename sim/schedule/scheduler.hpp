#pragma once

#include <functional>
#include <map>

#include "sim/base/outbound_thread.hpp"
#include "sim/chip/chip.hpp"
#include "sim/links/link_network.hpp"
#include "sim/schedule/sync_groups.hpp"
#include "spec/costs/energy.hpp"

namespace ipusim::sim {

/// Steps the chips, and joins them at syncs that span chips or include the host.
///
/// It works in rounds. A round is planned, each of its chips takes one step, and then the outcomes are gathered. The
/// results are always those of stepping the earliest chip, which is in every round. Order matters only where chips
/// meet: on the links, and at a gateway's host link and memory. So a round also has every chip that would meet no other
/// out of turn, and the host's threads step those in parallel. In a system that is divided between ranks, all the ranks
/// plan the same round, and step their own chips.
///
/// While anything waits for the host, in a stream or a console, everything stands still. A slow host therefore costs
/// wall time and never cycles.
///
/// Rounds are played in an SC_METHOD, because TBB misjudges the depth of a coroutine's stack. An exchange through a
/// gateway makes transactions whose targets may wait, so it is handed to the outbound thread.
class Scheduler : public sc_core::sc_module {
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
    /// The chips that a drain has brought to rest.
    std::function<const ChipSet&()> resting;
    /// These give the times of a chip's gateway in this device, and add those that another device has booked.
    std::function<GatewayTimes(ChipId)> gateway_times;
    std::function<void(ChipId, const GatewayTimes&)> book_gateway;
  } hooks;

  /// The run is about to pause for a checkpoint. It may throw Trap.
  std::function<void()> on_pause;
  /// A chip is about to leave a sync, or the run to end, so many cycles into the run.
  std::function<void(Cycles)> on_sync = [](Cycles) {};
  /// Whether something outside the chips must see their steps in order of time, so that none may run ahead.
  std::function<bool()> needs_strict_order = [] { return false; };

  struct RunSettings {
    uint32_t host_word;
    /// The most cycles that the run may take. Zero is no limit.
    Cycles limit;
    Tracing tracing = Tracing::off;
    /// The run pauses at its first sync from this cycle.
    std::optional<Cycles> pause_at;
  };

  /// `peers` simulate the chips that are not here.
  Scheduler(const sc_core::sc_module_name& name, const Machine& machine, Chips chips, LinkNetwork& links,
            OutboundThread& outbound, Peers* peers = nullptr);

  /// Starts a program. The device must be idle.
  void start(uint32_t chips, uint32_t tiles, TileAddress entry, const RunSettings& settings);
  /// Straight after a start, has the outbound thread read a table of sync groups, as SyncGroups takes it.
  void fetch_sync_table(std::function<std::vector<ChipSet>()> read);
  /// Goes on from a host sync. The run ends at the first host sync beyond `syncs`.
  void release_host(uint64_t syncs, const RunSettings& settings);
  /// Goes on from a pause.
  void resume();
  /// Goes on with a saved run. The device must be idle. `load` is called at the next step, where it may use TBB and
  /// throw Trap, and must call `archive`.
  void restore(std::function<void()> load, const RunSettings& settings);
  /// At a pause, this has the state of the run and of its chips, but not of their tiles.
  void archive(Archive& archive);
  /// Goes idle, from any state.
  void stop();
  /// Stops with this fault, unless there is one already.
  void fail(const Fault& fault);
  /// The host may have done what the chips wait for.
  void poke();

  [[nodiscard]] DeviceState state() const { return state_; }
  [[nodiscard]] const Fault& fault() const { return fault_; }
  [[nodiscard]] RunCounters counters() const;
  /// These two describe the last program that was started, even after a stop.
  [[nodiscard]] const Fault& last_fault() const { return last_fault_; }
  [[nodiscard]] size_t started_chips() const { return started_chips_; }

 private:
  SC_HAS_PROCESS(Scheduler);

  void start_chips(uint32_t chips, uint32_t tiles, TileAddress entry);
  void begin_run(Cycles time, const RunSettings& settings);
  void step();
  /// Has the outbound thread do a job, which may throw Trap. Nothing is stepped until that is over.
  void go_outside(std::function<void()> job);
  void cancel_outside();
  void stop_with(const Fault& fault);
  void end_run(DeviceState state);
  void enter(DeviceState state);

  /// Plays some of the present round, or else of the next. Returns false if the device must first wait, for its host or
  /// for the outbound thread.
  bool play_round();
  /// Returns false if no chip can go on.
  bool plan_round();
  /// If a pause is due, plans a round of the chips that have yet to reach a sync. Returns true if there are none left.
  bool approach_pause();
  void drop_round();
  template <typename Action>
  void keeping_faults(const Chip& chip, Action action);
  static void plan_exchanges(std::span<Chip* const> chips);
  void compute(std::span<Chip* const> chips);
  void finish_round();
  /// Tells the other ranks where this one's chips of a round have got to, and learns the same from them.
  void share_reports();

  [[nodiscard]] bool is_ready(const SystemChip& chip) const;
  [[nodiscard]] SystemChip* earliest_ready() const;
  [[nodiscard]] bool meets_others_out_of_turn(const SystemChip& chip) const;

  /// Checks the cycle limit, and calls `on_sync`, for a chip that is about to leave a sync.
  void announce_release(const SystemChip& chip);
  /// Releases the chip if it is at a sync. Returns false if its exchange must wait, in either of those ways.
  bool leave_sync(Chip& chip);
  /// Returns true, and tells the host, if a console or the trace is full.
  bool must_be_read(Chip& chip);
  void carry_link_traffic(Cycles release);
  void join(const SyncGroup& group, Cycles time, Cycles RunCounters::*cause);
  /// Joins the group of the chip's system sync, if all its chips are there.
  void join_group(const SystemChip& chip);
  void join_host();

  const Machine& machine_;
  EnergyModel energy_{machine_};
  Chips chips_;
  LinkNetwork& links_;
  OutboundThread& outbound_;
  Peers* peers_;
  sc_core::sc_event wake_;

  /// The chips of the present program.
  Chips active_;
  SyncGroups groups_;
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
  /// How many more host syncs the run passes.
  uint64_t host_releases_ = 0;
  Cycles now_;
  RunSettings settings_{};
  /// This is set from `restore` until the next step.
  std::function<void()> load_;
  Cycles deadline_;
  bool waiting_for_host_ = false;
  /// The outbound thread has a job of the scheduler's.
  bool is_outside_ = false;
  /// That job has found that a stream must wait for the host.
  bool is_blocked_ = false;
  /// How much of SystemC's time has passed in such jobs, and has yet to be set against the chips' cycles.
  sc_core::sc_time time_outside_;

  /// The chips of the present round, the earliest first, and those of them that this device has yet to step.
  std::vector<SystemChip*> round_;
  std::vector<Chip*> to_step_;
  /// So many of the latter have left their sync already.
  size_t released_ = 0;
  /// The chips that have joined a system sync, and whose link messages are still to be carried.
  ChipSet unposted_;
  /// The faults of chips that had run ahead of the earliest.
  std::map<ChipId, Fault> early_faults_;
};

}  // namespace ipusim::sim
