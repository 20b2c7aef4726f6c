#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "sim/chip/chip_health.hpp"
#include "sim/chip/exchange_fabric.hpp"
#include "sim/chip/sync_controller.hpp"
#include "sim/chip/tile.hpp"
#include "sim/chip/timelines.hpp"
#include "sim/rtl/instances.hpp"
#include "spec/counters.hpp"
#include "support/files.hpp"

namespace ipusim::sim {

/// Joins the fabric to one tile's socket. The default binds them; another may put a monitor in between.
using TileBinder = std::function<void(ChipId, TileId, ExchangeFabric&, Tile&)>;

/// Tiles, fabric and sync, stepped through the phases of bulk-synchronous execution by the sequencer.
///
/// Tiles cannot affect each other between syncs, so they run in parallel. Their effects are taken in tile order, and
/// nothing depends on the number of threads.
class Chip : public sc_core::sc_module {
 public:
  enum class Phase { computing, console_full, at_sync, halted };

  ExchangeFabric fabric;
  ChipHealth health;

  /// All that the sequencer needs to know of a chip that another device simulates.
  struct Status {
    Phase phase;
    isa::Zone zone;
    bool at_gateway;
    uint64_t group;
    Cycles now;
    RunCounters counters;
    /// Of its witness.
    Fault place;
  };

  /// A chip that is not `here` has one tile, which stands for all and never runs. It only follows a Status.
  Chip(const sc_core::sc_module_name& name, const Machine& machine, CodeCache& code, ChipId id,
       const TileBinder& binder, bool here = true);

  [[nodiscard]] bool is_here() const { return here_; }
  [[nodiscard]] Status status() const;
  void follow(const Status& status);
  /// By the last Status: it is at a sync whose exchange uses streams or streaming memory.
  [[nodiscard]] bool is_at_gateway() const { return followed_.at_gateway; }

  /// Puts in the RTL that the machine asks for. Throws InputError.
  void attach(rtl::Instances& instances);

  /// Starts the first `tiles` tiles at cycle 0.
  void start(uint32_t tiles, TileAddress entry);
  /// Zeroes the memory, which gives it back to the host, and empties the consoles.
  void clear();
  /// The same for one tile's memory.
  void clear(TileId tile);
  /// Checks the parity of the active tiles' memory. Throws Trap.
  void scrub();

  /// Runs tiles that have not reached the sync, for a bounded time. Throws Trap.
  void compute(Cycles deadline);

  /// At a sync: runs its exchange and lets the tiles go on. False if a stream must wait for the host. Throws Trap.
  /// `group` has the chips of a system sync, as bits, and is otherwise 0.
  bool release(uint64_t group);
  /// At a system sync, before any chip of the group is released. Throws Trap.
  void post_link_messages(uint64_t group);

  /// At a sync: holds the release until `time`, which another chip or the host reached by way of `path`.
  void delay_release(Cycles time, const RunCounters& path);

  void begin_run(uint32_t host_word, bool tracing);
  /// What the host has not read yet.
  [[nodiscard]] std::vector<TraceRecord>& unread_trace() { return trace_; }

  [[nodiscard]] ChipId id() const { return environment_.chip; }
  [[nodiscard]] Phase phase() const { return phase_; }
  [[nodiscard]] isa::Zone zone() const { return zone_; }
  /// What the tiles' sync group registers say.
  [[nodiscard]] uint64_t group() const { return group_; }
  /// When the next thing happens: the release at a sync, else the time that all tiles have reached.
  [[nodiscard]] Cycles now() const { return now_; }
  [[nodiscard]] RunCounters counters() const;
  [[nodiscard]] uint32_t active_tiles() const { return active_; }
  /// A tile that shows why the chip is in its phase, to name in a fault.
  [[nodiscard]] const TileCore& witness() const { return tiles_[witness_.value]->core; }
  /// A fault at the witness.
  [[nodiscard]] Fault locate(Fault fault) const;
  [[nodiscard]] TileCore& core(TileId tile) { return tiles_[here_ ? tile.value : 0]->core; }

 private:
  /// A tile's progress since the last sync, packed together so that the serial passes do not visit the tiles.
  struct Runner {
    TileId tile;
    /// When its exchange ended.
    Cycles began;
    Stop stop = Stop::budget;
    bool needs_resume = true;
    uint8_t set = 0;
    SyncRequest request;
    uint64_t list_hash = 0;
    Cycles clock;
    int64_t retired = 0;
    std::unique_ptr<Fault> fault;

    [[nodiscard]] bool running() const { return stop == Stop::budget || stop == Stop::console_full; }
  };

  template <typename Action>
  void guarded(Runner& runner, Action action);
  /// Completes the place of a fault that the fabric finds.
  template <typename Action>
  auto located(Action action);
  void resume(Runner& runner);
  /// All the running tiles if they are fresh, and otherwise those furthest behind.
  void choose_turn(bool fresh);
  void execute(Runner& runner, int64_t budget, Cycles deadline);
  void collect(Runner& runner, MessageArena::Cursor& cursor);
  void serve_peripheral(Runner& runner);
  void take_stock();
  void check_for_hung_tiles();

  void arrive();
  void record(TraceRecord::Kind kind, TileId tile, Cycles begin, Cycles end, TileAddress address = {});
  void record_release(bool used_host);

  tlm_utils::simple_initiator_socket<Chip> sync_socket_{"sync_socket"};
  SyncController sync_;
  TileEnvironment environment_;
  bool here_;
  Status followed_{};
  Mapping memory_;
  std::vector<std::unique_ptr<Tile>> tiles_;
  std::map<TileId, rtl::AxiInstance*> peripherals_;

  uint32_t active_ = 0;
  Phase phase_ = Phase::halted;
  isa::Zone zone_ = isa::Zone::chip;
  uint64_t group_ = 0;
  TileId witness_;
  Cycles now_;
  /// No tile has run since the start or the last release.
  bool fresh_ = false;
  Timelines timelines_;
  /// The counts; the cycles are in the timelines.
  RunCounters counters_;
  /// By tile.
  std::vector<uint8_t> sets_;
  std::vector<Runner> runners_;
  std::vector<Runner*> turn_;
  std::vector<TileId> released_;
  std::vector<Participant> participants_;
  std::vector<TraceRecord> trace_;
};

}  // namespace ipusim::sim
