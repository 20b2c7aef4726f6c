#pragma once

#include <memory>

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
    /// It has yet to leave the last sync.
    bool at_last_sync = true;
    bool has_faulted = false;
    /// When its exchange ended.
    Cycles began;
    /// Its part of that exchange's plan, until it has taken its messages.
    std::span<const uint32_t> regions;
    /// `retired` adds up over turns, until the chip takes it.
    Core::Progress progress;
    /// This is set once it has reached the next sync.
    ExchangePort::Collected list;

    [[nodiscard]] bool is_running() const {
      return progress.stop == Stop::budget || progress.stop == Stop::console_full;
    }
  };

  /// Its tiles' compiled supersteps may take about `superstep_bytes` of the host's memory.
  ComputePhase(TileArray& tiles, ExchangeFabric& fabric, size_t superstep_bytes);
  ~ComputePhase();

  /// A program starts on this many tiles.
  void start(uint32_t active_tiles);
  /// Begins a phase. The runners are then added in tile order.
  void begin();
  void add(TileId tile, Cycles began, std::span<const uint32_t> regions = {}) {
    runners_.push_back({.tile = tile, .began = began, .regions = regions});
  }

  /// These three, in this order, give tiles that are still running a turn, for a bounded time in all. Only the middle
  /// one may be called from any thread.
  void prepare_turns();
  void take_turns(Cycles deadline);
  /// Throws the earliest fault of a tile, if there is any.
  void finish_turns();
  /// What the tiles have reported since the last call.
  Activity take_activity();

  /// It has the runners, which must all have stopped. Reading needs a `start` first.
  void archive(Archive& archive);
  /// Once the tiles' memory has been restored, hands the fabric their messages again. Throws Trap.
  void collect_again();

  [[nodiscard]] std::span<Runner> runners() { return runners_; }

 private:
  struct Threads;

  void choose_turns();
  template <typename Action>
  void keeping_faults(Runner& runner, Action action);
  void warm(std::span<Runner* const> next) const;
  void take_turns(std::span<Runner* const> runners, Core::Turn turn);
  void deliver(Runner& runner);
  void execute(Runner& runner, Core::Turn turn);
  void collect(Runner& runner, Arena::Cursor& cursor);

  TileArray& tiles_;
  ExchangeFabric& fabric_;
  size_t superstep_bytes_;
  uint32_t active_tiles_ = 0;
  /// No tile has had a turn in this phase.
  bool is_first_ = true;
  std::vector<Runner> runners_;
  std::vector<Runner*> chosen_;
  /// Those of them that have no DMI.
  std::vector<Runner*> indirect_;
  std::unique_ptr<Threads> threads_;
};

}  // namespace ipusim::sim
