#pragma once

#include "sim/chip/exchange_fabric.hpp"
#include "sim/chip/tile_array.hpp"

namespace ipusim::sim {

/// Runs a chip's tiles from one sync to the next, on the host's threads.
///
/// Tiles cannot affect each other between syncs, so they run in parallel. Each first takes what the last exchange
/// brought it, and at the next sync hands the fabric what it sends, while its memory is still in the host's cache.
class ComputePhase {
 public:
  /// A tile that takes part. These lie together so that the chip can go through them without visiting the tiles.
  struct Runner {
    TileId tile;
    /// When its exchange ended.
    Cycles began;
    /// It has yet to leave the last sync.
    bool at_last_sync = true;
    bool has_messages = at_last_sync;
    /// `retired` adds up over turns, until the chip takes it.
    Core::Progress progress;
    /// The hash of its exchange list, once it has reached the next sync.
    uint64_t list_hash = 0;
    std::unique_ptr<Fault> fault;

    [[nodiscard]] bool is_running() const {
      return progress.stop == Stop::budget || progress.stop == Stop::console_full;
    }
  };

  ComputePhase(TileArray& tiles, ExchangeFabric& fabric) : tiles_(tiles), fabric_(fabric) {}

  /// Begins a phase of a program that has this many active tiles. The runners are then added in tile order.
  void begin(uint32_t active_tiles);
  void add(Runner runner) { runners_.push_back(std::move(runner)); }

  /// Gives tiles that are still running a turn, for a bounded time in all. A tile's fault is left in its runner.
  void run(Cycles deadline);

  [[nodiscard]] std::span<Runner> runners() { return runners_; }

 private:
  void choose_turns(bool is_first);
  template <typename Action>
  void keeping_faults(Runner& runner, Action action);
  void deliver(Runner& runner);
  void execute(Runner& runner, int64_t budget, Cycles deadline);
  void collect(Runner& runner, MessageArena::Cursor& cursor);

  TileArray& tiles_;
  ExchangeFabric& fabric_;
  uint32_t active_tiles_ = 0;
  /// Some tile has had a turn in this phase.
  bool has_run_ = false;
  std::vector<Runner> runners_;
  std::vector<Runner*> chosen_;
};

}  // namespace ipusim::sim
