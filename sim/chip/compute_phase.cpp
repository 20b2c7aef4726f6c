#include "sim/chip/compute_phase.hpp"

#include <tbb/enumerable_thread_specific.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <utility>

#include "sim/base/prefetch.hpp"

namespace ipusim::sim {
namespace {

/// The budgets of one round of turns bound how long the device ignores its host. In the first turns after a sync, all
/// the tiles share this much.
constexpr int64_t chip_budget = 32 << 20;
/// When a phase computes for longer, a few tiles run at once in long turns, so that their data stays in the host's
/// cache.
constexpr int64_t long_turn = 2 << 20;
constexpr size_t tiles_in_long_turn = 32;

/// First turns are usually short, and fewer than this many are not worth waking another thread for.
constexpr size_t min_parallel_tiles = 8;

}  // namespace

/// What the threads that take turns share.
struct ComputePhase::Threads {
  struct Own {
    Arena::Cursor cursor;
    Activity activity;
  };

  Arena supersteps;
  tbb::enumerable_thread_specific<Own> own{Own{Arena::Cursor(supersteps)}};
  std::mutex mutex;
  std::vector<Fault> faults;
};

ComputePhase::ComputePhase(TileArray& tiles, ExchangeFabric& fabric, size_t superstep_bytes)
    : tiles_(tiles), fabric_(fabric), superstep_bytes_(superstep_bytes) {}
ComputePhase::~ComputePhase() = default;

void ComputePhase::start(uint32_t active_tiles) {
  active_tiles_ = active_tiles;
  threads_ = std::make_unique<Threads>();
  begin();
  for (TileId tile; tile.value < active_tiles; ++tile.value) runners_.push_back({.tile = tile, .at_last_sync = false});
}

void ComputePhase::begin() {
  is_first_ = true;
  runners_.clear();
}

/// All the tiles get a first turn. Later ones go to those that are furthest behind.
void ComputePhase::choose_turns() {
  chosen_.clear();
  for (Runner& runner : runners_) {
    if (!runner.is_running()) continue;
    runner.progress.stop = Stop::budget;
    chosen_.push_back(&runner);
  }
  if (is_first_ || chosen_.size() <= tiles_in_long_turn) return;
  std::ranges::nth_element(chosen_, chosen_.begin() + tiles_in_long_turn, {},
                           [](const Runner* runner) { return std::pair(runner->progress.clock, runner->tile); });
  chosen_.resize(tiles_in_long_turn);
}

template <typename Action>
void ComputePhase::keeping_faults(Runner& runner, Action action) {
  if (runner.has_faulted) return;
  try {
    action();
  } catch (const Trap& trap) {
    runner.has_faulted = true;
    const std::lock_guard lock(threads_->mutex);
    threads_->faults.push_back(tiles_.core(runner.tile).locate(trap.fault));
  }
}

void ComputePhase::deliver(Runner& runner) {
  if (!runner.regions.empty()) fabric_.deliver(runner.tile, std::exchange(runner.regions, {}));
}

void ComputePhase::execute(Runner& runner, Core::Turn turn) {
  if (std::exchange(runner.at_last_sync, false)) turn.release = runner.began;
  const int64_t retired = runner.progress.retired;
  runner.progress = tiles_.core(runner.tile).take_turn(turn);
  if (runner.progress.stop == Stop::access) [[unlikely]]
    tiles_[runner.tile].serve_peripheral(runner.progress);
  runner.progress.retired += retired;
}

void ComputePhase::collect(Runner& runner, Arena::Cursor& cursor) {
  if (runner.progress.stop == Stop::sync) runner.list = fabric_.collect(runner.tile, runner.progress, cursor);
}

void ComputePhase::prepare_turns() {
  choose_turns();
  // A tile without DMI is reached by transactions, which only the kernel's thread may make.
  indirect_.clear();
  for (Runner* runner : chosen_) {
    if (fabric_.all_direct()) break;
    if (!fabric_.direct(runner->tile)) indirect_.push_back(runner);
  }
  for (Runner* runner : indirect_) keeping_faults(*runner, [&] { deliver(*runner); });
}

/// A chip's state is far larger than the host's cache, and each thing that a turn needs tells where the next one is.
/// So the next three tiles each have one of those loaded.
void ComputePhase::warm(std::span<Runner* const> next) const {
  if (next.size() > 2) prefetch(&tiles_.core(next[2]->tile), tiles_.core_bytes());
  if (next.size() > 1) tiles_.core(next[1]->tile).warm(Core::Warming::superstep);
  if (next.empty()) return;
  tiles_.core(next[0]->tile).warm(Core::Warming::operands);
  fabric_.warm(next[0]->tile, next[0]->regions);
}

void ComputePhase::take_turns(std::span<Runner* const> runners, Core::Turn turn) {
  Arena::Cursor messages = fabric_.message_cursor();
  for (size_t index = 0; index < runners.size(); ++index) {
    Runner& runner = *runners[index];
    warm(runners.subspan(index + 1));
    keeping_faults(runner, [&] {
      deliver(runner);
      execute(runner, turn);
      if (fabric_.direct(runner.tile)) collect(runner, messages);
    });
  }
}

void ComputePhase::take_turns(Cycles deadline) {
  const bool is_first = std::exchange(is_first_, false);
  const int64_t budget = is_first ? std::min(chip_budget / active_tiles_, long_turn) : long_turn;
  const bool compiles = threads_->supersteps.taken_bytes() < superstep_bytes_;
  const auto take_range = [&](const tbb::blocked_range<size_t>& range) {
    Threads::Own& own = threads_->own.local();
    take_turns(std::span(chosen_).subspan(range.begin(), range.size()),
               {budget, deadline, std::nullopt, compiles ? &own.cursor : nullptr, &own.activity});
  };
  // A longer range wastes less of what is loaded ahead.
  constexpr size_t ranges = 64;
  const tbb::blocked_range<size_t> all(0, chosen_.size(), ceil_div(std::ssize(chosen_) + 1, ranges));
  if (chosen_.size() < (is_first ? min_parallel_tiles : 2)) {
    take_range(all);
  } else {
    tbb::parallel_for(all, take_range);
  }
}

Activity ComputePhase::take_activity() {
  Activity total;
  for (Threads::Own& own : threads_->own) total += std::exchange(own.activity, {});
  return total;
}

void ComputePhase::finish_turns() {
  Arena::Cursor cursor = fabric_.message_cursor();
  for (Runner* runner : indirect_) keeping_faults(*runner, [&] { collect(*runner, cursor); });
  if (threads_->faults.empty()) return;
  throw Trap(std::ranges::min(threads_->faults, {}, [&](const Fault& fault) {
    return std::pair(tiles_.core(fault.tile).clock(), fault.tile);
  }));
}

void ComputePhase::archive(Archive& archive) {
  uint32_t least = 0;
  archive.sequence(runners_, [&](Runner& runner) {
    archive(runner.tile, runner.began, runner.progress.is_io_tile, runner.progress.clock, runner.progress.sync);
    archive.up_to(runner.progress.stop, Stop::exited);
    archive.require(runner.tile.value >= least && runner.tile.value < active_tiles_ && !runner.is_running());
    least = runner.tile.value + 1;
  });
}

void ComputePhase::collect_again() {
  Arena::Cursor cursor = fabric_.message_cursor();
  for (Runner& runner : runners_) collect(runner, cursor);
}

}  // namespace ipusim::sim
