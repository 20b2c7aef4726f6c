#include "sim/debug/tile_debugger.hpp"

#include <utility>

namespace ipusim::sim {

using Reason = Halt::Reason;

TileDebugger::TileDebugger(DebuggableCore& core, TileId tile)
    : core_(core), history_(core.is_repeatable() ? std::make_unique<TileHistory>(core, tile) : nullptr) {
  core.add(*this);
}

TileDebugger::~TileDebugger() {
  core_.set_marks({});
  core_.remove(*this);
}

std::optional<Context> TileDebugger::registers_of(uint32_t context) const {
  if (const auto stepped = stepped_out_.find(context); stepped != stepped_out_.end()) return stepped->second;
  const Context* live = shown().live_context(context);
  return live != nullptr ? *live : shown().waiting_worker(context);
}

void TileDebugger::note_edit() {
  if (history_) history_->note_edit();
}

void TileDebugger::resume(const Resumption& resumption) {
  has_reversed_ = false;
  resumption_ = resumption;
  halt_ = due_ = std::nullopt;
  stepped_out_.clear();
  shown().set_marks(points.breakpoints);
  points.take_change(shown().memory());
}

Cycles TileDebugger::next_interest(Cycles now) const {
  if (halt_ || due_ || resumption_.stepping || !resumption_.only.empty() || points.watches()) return now;
  return points.cycle.value_or(no_deadline);
}

std::optional<Halt> TileDebugger::halt_before(const Step& step) const {
  if (!resumption_.only.empty() && !resumption_.only.contains(step.context))
    return Halt{Reason::held_up, *resumption_.only.begin()};
  if (points.cycle && step.time >= *points.cycle) return Halt{Reason::cycle, step.context};
  const bool is_reported = reported_ == shown().retired();
  if (!is_reported && points.breakpoints.contains(step.pc)) return Halt{Reason::breakpoint, step.context};
  // As RISC-V's triggers do, a load or store halts before it happens.
  const auto touched = is_reported && has_reported_watch_ ? std::nullopt : points.touched_by(step);
  return touched ? std::optional(Halt{Reason::watchpoint, step.context, *touched}) : std::nullopt;
}

void TileDebugger::started() {
  // The past was that of the last program.
  if (is_replaying()) halt_soon();
  is_in_past_ = false;
  search_.reset();
  stepped_out_.clear();
  reported_.reset();
}

bool TileDebugger::allows(const Step& step) {
  if (halt_) return false;
  if (const auto changed = points.take_change(shown().memory());
      changed && !(due_ && due_->reason == Reason::watchpoint))
    due_ = Halt{Reason::watchpoint, due_ ? due_->context : step.context, *changed};
  if (const std::optional<Halt> halt = due_ ? std::exchange(due_, {}) : halt_before(step)) {
    halt_with(*halt);
    return false;
  }
  if (step.instruction.op == Op::exit &&
      (resumption_.stepping == step.context || resumption_.only.contains(step.context)))
    (stepped_out_[step.context] = *shown().live_context(step.context)).pc += 4;
  return true;
}

void TileDebugger::executed(const Step& step, const Context& /*state*/) {
  reported_.reset();
  if (resumption_.stepping == step.context) due_ = Halt{Reason::step, step.context};
  const Op op = step.instruction.op;
  if (const auto touched = op == Op::vector || op == Op::matrix ? points.touched_by(step) : std::nullopt)
    due_ = Halt{Reason::watchpoint, step.context, *touched};
}

void TileDebugger::halt_with(Halt halt) {
  const uint32_t executing = shown().context_number();
  if (resumption_.only.empty() && !registers_of(halt.context)) halt.context = executing;
  if (!resumption_.only.empty() && !resumption_.only.contains(halt.context)) halt.context = *resumption_.only.begin();
  if (halt.reason == Reason::cycle) points.cycle.reset();
  reported_ = halt.context == executing ? std::optional(shown().retired()) : std::nullopt;
  has_reported_watch_ = halt.reason == Reason::watchpoint;
  halt_ = halt;
}

void TileDebugger::reverse(const Resumption& resumption) {
  const bool is_at_watch = halt_ && halt_->reason == Reason::watchpoint && has_reversed_;
  has_reversed_ = true;
  resumption_ = resumption;
  halt_ = due_ = std::nullopt;
  stepped_out_.clear();
  if (resumption.stepping && !resumption.only.empty() && !(points.watches() && !is_at_watch) &&
      shown().retired() > history_->begin())
    return step_back_alone(*resumption.stepping);
  search_.emplace(*history_, points, BackwardSearch::Goal{shown().retired(), resumption.stepping, is_at_watch});
}

void TileDebugger::step_back_alone(uint32_t context) {
  std::optional<Context> before = registers_of(context);
  go_back_to(shown().retired() - 1, {Reason::step, context});
  if (before && shown().context_number() != context) (stepped_out_[context] = *before).pc -= 4;
}

void TileDebugger::go_back_to(int64_t position, const Halt& halt) {
  search_.reset();
  is_in_past_ = position < history_->present();
  if (is_in_past_) {
    history_->twin().set_marks({});
    history_->seek(position);
  }
  Halt found = halt;
  if (halt.reason == Reason::history_begins) found.context = shown().context_number();
  halt_with(found);
}

void TileDebugger::replay_some() {
  if (!search_) return replay_forwards();
  if (const auto found = search_->search_on()) go_back_to(found->position, found->halt);
}

void TileDebugger::replay_forwards() {
  constexpr int64_t stretch = 1 << 20;
  DebuggableCore& twin = history_->twin();
  const int64_t end = std::min(history_->present(), twin.retired() + stretch);
  twin.add(*this);
  history_->play(end, [this] { return halt_.has_value(); });
  twin.remove(*this);
  if (halt_ || end < history_->present()) return;

  is_in_past_ = false;
  const uint32_t context = core_.context_number();
  const bool is_at_breakpoint = points.breakpoints.contains(core_.live_context(context)->pc);
  Halt halt =
      std::exchange(due_, {}).value_or(Halt{is_at_breakpoint ? Reason::breakpoint : Reason::history_ends, context});
  if (const auto changed = points.take_change(core_.memory())) halt = {Reason::watchpoint, halt.context, *changed};
  halt_with(halt);
}

void TileDebugger::interrupt() {
  if (search_) return go_back_to(search_->searched_from(), {});
  if (is_in_past_) halt_with({Reason::step, shown().context_number()});
}

}  // namespace ipusim::sim
