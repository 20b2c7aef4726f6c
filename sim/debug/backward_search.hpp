#pragma once

#include "sim/debug/stop_points.hpp"
#include "sim/debug/tile_history.hpp"

namespace ipusim::sim {

/// Finds where a tile that ran backwards would stop. It replays ever earlier stretches of the history, and takes the
/// last stop in the first that has any.
class BackwardSearch : TileObserver {
 public:
  struct Goal {
    int64_t from;
    /// It also stops at the last instruction of this context.
    std::optional<uint32_t> stepping;
    /// The tile has stopped at `from` for a watchpoint already.
    bool has_reported_watch;
  };
  struct Found {
    int64_t position;
    Halt halt;
  };

  BackwardSearch(TileHistory& history, StopPoints& points, const Goal& goal)
      : history_(history), points_(points), goal_(goal), end_(goal.from) {}

  /// Searches one more stretch, and moves the twin.
  std::optional<Found> search_on() {
    if (end_ <= history_.begin()) return Found{history_.begin(), {Halt::Reason::history_begins}};
    // What is wanted is often near, and single steps are slow.
    const bool steps = goal_.stepping || points_.watches() || points_.cycle;
    const int64_t begin = std::max(history_.checkpoint_before(end_), steps ? end_ - stretch_ : 0);
    DebuggableCore& twin = history_.twin();
    twin.set_marks({});
    history_.seek(begin);
    twin.set_marks(points_.breakpoints);
    points_.take_change(twin.memory());
    twin.add(*this);
    history_.play(end_, [] { return false; });
    twin.remove(*this);
    twin.set_marks({});
    note_watch(points_.take_change(twin.memory()), 0);
    end_ = begin;
    stretch_ = std::min<int64_t>(stretch_ * 8, 1 << 20);
    return found_;
  }

  /// The history from here on has no stop.
  [[nodiscard]] int64_t searched_from() const { return end_; }

 private:
  [[nodiscard]] Cycles next_interest(Cycles now) const override {
    return goal_.stepping || points_.watches() || (points_.cycle && now <= *points_.cycle) ? now : no_deadline;
  }

  bool allows(const Step& step) override {
    const int64_t position = history_.twin().retired();
    note_watch(points_.take_change(history_.twin().memory()), step.context);
    if (position >= end_) return true;
    // Before a worker's first instruction comes the `start` that launched it.
    if (goal_.stepping == step.context || (goal_.stepping && step.instruction.op == Op::start))
      found_ = {position, {Halt::Reason::step, step.context}};
    if (points_.cycle && step.time <= *points_.cycle) found_ = {position, {Halt::Reason::cycle, step.context}};
    if (points_.breakpoints.contains(step.pc)) found_ = {position, {Halt::Reason::breakpoint, step.context}};
    return true;
  }

  void executed(const Step& step, const Context& /*state*/) override {
    note_watch(points_.touched_by(step), step.context);
  }

  /// As it does forwards, a watchpoint stops the tile before the access would be crossed. GDB then steps over that.
  void note_watch(const std::optional<StopPoints::Watchpoint>& watchpoint, uint32_t context) {
    const int64_t position = history_.twin().retired();
    if (watchpoint && !(goal_.has_reported_watch && position == goal_.from))
      found_ = {position, {Halt::Reason::watchpoint, context, *watchpoint}};
  }

  TileHistory& history_;
  StopPoints& points_;
  Goal goal_;
  int64_t end_;
  int64_t stretch_ = 16;
  std::optional<Found> found_;
};

}  // namespace ipusim::sim
