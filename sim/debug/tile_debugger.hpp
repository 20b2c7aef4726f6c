#pragma once

#include <map>

#include "sim/debug/backward_search.hpp"

namespace ipusim::sim {

/// Stops one core at breakpoints, watchpoints and steps, and goes back in its history. It changes neither its memory
/// nor its cycles.
class TileDebugger : TileObserver {
 public:
  /// Which contexts a debugger lets go on.
  struct Resumption {
    /// The tile halts once this one has executed an instruction.
    std::optional<uint32_t> stepping;
    /// If this is not empty, the tile halts before any other context would execute.
    std::set<uint32_t> only;
  };

  StopPoints points;

  TileDebugger(DebuggableCore& core, TileId tile);
  TileDebugger(const TileDebugger&) = delete;
  TileDebugger& operator=(const TileDebugger&) = delete;
  ~TileDebugger() override;

  /// The core whose state counts: the real one, or in the past its twin.
  [[nodiscard]] DebuggableCore& shown() const { return is_in_past_ ? history_->twin() : core_; }
  [[nodiscard]] bool is_in_past() const { return is_in_past_; }
  /// What a context's registers hold, if it is executing or waiting, or has just been stepped out of its turn.
  [[nodiscard]] std::optional<Context> registers_of(uint32_t context) const;
  /// Call it after changing the real core's registers.
  void note_edit();

  /// In the present, the tile then halts while the device runs. In the past, it halts during `replay_some`.
  void resume(const Resumption& resumption);
  [[nodiscard]] bool can_reverse() const { return history_ != nullptr && core_.is_repeatable(); }
  void reverse(const Resumption& resumption);
  /// While it is, the device must stand still, and `replay_some` be called until the tile halts.
  [[nodiscard]] bool is_replaying() const { return !halt_ && (is_in_past_ || search_); }
  void replay_some();
  /// Ends a replay wherever it has got to.
  void interrupt();

  /// Before the tile's next instruction, whenever that is.
  void halt_soon() { due_ = Halt{}; }
  /// Why the tile stands still, if it is this that holds it.
  [[nodiscard]] const std::optional<Halt>& halt() const { return halt_; }

 private:
  [[nodiscard]] Cycles next_interest(Cycles now) const override;
  bool allows(const Step& step) override;
  void executed(const Step& step, const Context& state) override;
  void started() override;

  [[nodiscard]] std::optional<Halt> halt_before(const Step& step) const;
  void halt_with(Halt halt);
  void replay_forwards();
  void go_back_to(int64_t position, const Halt& halt);
  /// A step of one context alone goes back by one instruction, whoever's that is.
  void step_back_alone(uint32_t context);

  DebuggableCore& core_;
  /// It is null for a core that cannot be replayed.
  std::unique_ptr<TileHistory> history_;
  bool is_in_past_ = false;
  /// It was last resumed backwards.
  bool has_reversed_ = false;
  std::optional<BackwardSearch> search_;
  Resumption resumption_;
  std::optional<Halt> due_;
  std::optional<Halt> halt_;
  /// The position at which it last halted, where no breakpoint must halt it again, nor a watchpoint if one has.
  std::optional<int64_t> reported_;
  bool has_reported_watch_ = false;
  /// GDB needs a thread that it has stepped to have moved. These are the registers of one that no longer executes.
  std::map<uint32_t, Context> stepped_out_;
};

}  // namespace ipusim::sim
