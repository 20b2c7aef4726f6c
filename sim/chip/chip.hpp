#pragma once

#include <functional>

#include "sim/chip/chip_trace.hpp"
#include "sim/chip/compute_phase.hpp"
#include "sim/chip/sync_client.hpp"
#include "sim/chip/sync_controller.hpp"
#include "sim/chip/system_chip.hpp"
#include "sim/chip/timelines.hpp"

namespace ipusim::sim {

/// Joins the fabric to one tile's socket. Without one they are bound directly; one may put a monitor in between.
using TileBinder = std::function<void(ChipId, TileId, ExchangeFabric&, Tile&)>;
/// The same for a chip's sync. spec/sync_port.hpp defines what crosses these sockets.
using SyncBinder = std::function<void(ChipId, tlm::tlm_initiator_socket<>& tiles, tlm::tlm_target_socket<>& sync)>;

/// What the chips of one device share.
struct ChipCommons {
  CodeCache& code;
  ExchangePlans& plans;
  /// How much of the host's memory each chip's compiled supersteps may take.
  size_t superstep_bytes;
};

/// Tiles, fabric and sync, which the scheduler steps through the phases of bulk-synchronous execution.
/// The tiles' effects are taken in tile order, so nothing depends on the number of threads.
class Chip final : public sc_core::sc_module, public SystemChip {
 public:
  ExchangeFabric fabric;
  ChipTrace trace;

  Chip(const sc_core::sc_module_name& name, const Machine& machine, const ChipCommons& commons, ChipId id,
       const TileBinder& bind_tile, const SyncBinder& bind_sync);

  /// Asks for the replacements of its blocks. Throws InputError.
  void attach(blocks::Replacements& replacements);

  Chip* here() override { return this; }
  void start(uint32_t tiles, TileAddress entry) override;
  void begin_run(uint32_t host_word, Tracing tracing) override;
  void delay_release(Cycles time, const RunCounters& path) override;
  [[nodiscard]] RunCounters counters() const override;
  [[nodiscard]] Fault locate(Fault fault) const override { return tiles_.core(first_stopped_).locate(fault); }

  /// These three, in this order, run the tiles that have not reached the sync, for a bounded time. Any thread may call
  /// the middle one; see ComputePhase. The others throw Trap.
  void prepare_turns();
  void take_turns(Cycles deadline) { compute_.take_turns(deadline); }
  void finish_turns();
  /// At a system sync, before any chip of the group is released. Throws Trap.
  void post_link_messages(const ChipSet& group);
  /// At a sync, does the part of `release` that may use TBB. Throws Trap.
  void plan_exchange();
  /// At a sync, runs its exchange and lets the tiles go on. Returns false if a stream must wait for the host.
  /// Throws Trap.
  bool release();

  /// See TileMemory::set_timing_only.
  void set_timing_only(bool timing_only);
  /// See Core::set_checking.
  void set_checking(const Codelets* codelets);
  /// Zeroes the memory, and empties the consoles.
  void clear();
  /// Zeroes the memory of one tile.
  void clear(TileId tile) { tiles_.clear(tile); }
  /// Checks the parity of the active tiles' memory. Throws Trap.
  void scrub();

  /// For a chip that is at a sync or has halted, this has all but its tiles and its health. Reading needs a `start`
  /// first, and once the tiles have been read too, `rejoin_sync`. That throws Trap.
  void archive(Archive& archive);
  void rejoin_sync();

  /// What was wrong with the last answer of the sync that was a fault.
  [[nodiscard]] const std::string& sync_complaint() const { return sync_client_.complaint(); }
  [[nodiscard]] uint32_t active_tiles() const { return active_; }
  [[nodiscard]] Core& core(TileId tile) { return tiles_.core(tile); }

 private:
  using Phase = ChipProgress::Phase;
  using Runner = ComputePhase::Runner;

  /// Completes the place of a fault that the fabric or the health check finds.
  template <typename Action>
  auto located(Action action);
  void check_for_hung_tiles();
  /// Finds which phase the chip is in, after its tiles' turns.
  void take_stock();
  void arrive();
  /// Adds a tile to the next exchange.
  void take_part(const Runner& runner);
  void record_release(bool used_host);

  SyncClient sync_client_{"sync_client", id()};
  SyncController sync_;
  TileEnvironment environment_;
  TileArray tiles_{environment_};
  ComputePhase compute_;

  uint32_t active_ = 0;
  /// The first tile that is at the present sync, or that has exited. A fault of the whole chip names it.
  TileId first_stopped_;
  Timelines timelines_;
  /// This has only the counts, since the cycles are in the timelines.
  RunCounters counters_;
  /// The set that each tile belongs to: compute or I/O.
  std::vector<uint8_t> sets_;
  /// How long each tile's arrival takes to reach the sync controller.
  std::vector<Cycles> sync_wires_;
};

}  // namespace ipusim::sim
