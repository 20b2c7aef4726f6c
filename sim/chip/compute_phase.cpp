#include "sim/chip/compute_phase.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <utility>

namespace ipusim::sim {
namespace {

/// The issue slots of one `run` bound how long the device ignores its host. In the first turns after a sync, all the
/// tiles share this many.
constexpr int64_t chip_budget = 32 << 20;
/// When a phase computes for longer, a few tiles run at once in long turns, so that their data stays in the host's
/// cache.
constexpr int64_t long_turn = 2 << 20;
constexpr size_t tiles_in_long_turn = 32;

/// First turns are usually short, and fewer than this many are not worth waking another thread for.
constexpr size_t min_parallel_tiles = 8;

}  // namespace

void ComputePhase::begin(uint32_t active_tiles) {
  active_tiles_ = active_tiles;
  has_run_ = false;
  runners_.clear();
}

/// All the tiles get a first turn. Later ones go to those that are furthest behind.
void ComputePhase::choose_turns(bool is_first) {
  chosen_.clear();
  for (Runner& runner : runners_) {
    if (!runner.is_running()) continue;
    runner.progress.stop = Stop::budget;
    chosen_.push_back(&runner);
  }
  if (is_first || chosen_.size() <= tiles_in_long_turn) return;
  std::ranges::nth_element(chosen_, chosen_.begin() + tiles_in_long_turn, {},
                           [](const Runner* runner) { return std::pair(runner->progress.clock, runner->tile); });
  chosen_.resize(tiles_in_long_turn);
}

template <typename Action>
void ComputePhase::keeping_faults(Runner& runner, Action action) {
  if (runner.fault) return;
  try {
    action();
  } catch (const Trap& trap) {
    runner.fault = std::make_unique<Fault>(tiles_.core(runner.tile).locate(trap.fault));
  }
}

void ComputePhase::deliver(Runner& runner) {
  if (std::exchange(runner.has_messages, false)) fabric_.deliver(runner.tile);
}

void ComputePhase::execute(Runner& runner, int64_t budget, Cycles deadline) {
  Core::Turn turn{budget, deadline};
  if (std::exchange(runner.at_last_sync, false)) turn.release = runner.began;
  Core::Progress progress = tiles_.core(runner.tile).take_turn(turn);
  if (progress.stop == Stop::access) [[unlikely]]
    tiles_[runner.tile].serve_peripheral(progress);
  progress.retired += runner.progress.retired;
  runner.progress = progress;
}

void ComputePhase::collect(Runner& runner, MessageArena::Cursor& cursor) {
  const Core::Progress& progress = runner.progress;
  if (progress.stop == Stop::sync)
    runner.list_hash = fabric_.collect(runner.tile, progress.sync, progress.clock, cursor);
}

void ComputePhase::run(Cycles deadline) {
  const bool is_first = !std::exchange(has_run_, true);
  const int64_t budget = is_first ? std::min(chip_budget / active_tiles_, long_turn) : long_turn;
  choose_turns(is_first);

  // A tile without DMI is reached by transactions, which only this thread may make.
  std::vector<Runner*> indirect;
  for (Runner* runner : chosen_) {
    if (fabric_.all_direct()) break;
    if (!fabric_.direct(runner->tile)) indirect.push_back(runner);
  }
  for (Runner* runner : indirect) keeping_faults(*runner, [&] { deliver(*runner); });

  const size_t core_bytes = tiles_.core({}).state_bytes();
  const auto take_turns = [&](const tbb::blocked_range<size_t>& range) {
    MessageArena::Cursor cursor;
    for (size_t index = range.begin(); index < range.end(); ++index) {
      Runner& runner = *chosen_[index];
      if (index + 1 < range.end()) {
        prefetch(&tiles_.core(chosen_[index + 1]->tile), core_bytes);
        fabric_.warm(chosen_[index + 1]->tile);
      }
      keeping_faults(runner, [&] {
        deliver(runner);
        execute(runner, budget, deadline);
        if (fabric_.direct(runner.tile)) collect(runner, cursor);
      });
    }
  };
  const tbb::blocked_range<size_t> all(0, chosen_.size());
  if (chosen_.size() < (is_first ? min_parallel_tiles : 2)) {
    take_turns(all);
  } else {
    tbb::parallel_for(all, take_turns);
  }

  MessageArena::Cursor cursor;
  for (Runner* runner : indirect) keeping_faults(*runner, [&] { collect(*runner, cursor); });
}

}  // namespace ipusim::sim
