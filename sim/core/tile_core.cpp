#include "sim/core/tile_core.hpp"

#include <algorithm>
#include <cerrno>

#include "sim/blocks/activity_trace.hpp"
#include "sim/core/execution.hpp"
#include "sim/units/float_traps.hpp"
#include "sim/units/matrix_model.hpp"
#include "sim/units/matrix_unit.hpp"
#include "sim/units/unit_activity.hpp"
#include "sim/units/vector_model.hpp"
#include "sim/units/vector_unit.hpp"
#include "spec/host_memory.hpp"
#include "support/at_exit.hpp"

namespace ipusim::sim {
namespace {

/// A tile whose console holds this much waits for the host, at no cost in cycles.
constexpr size_t console_capacity = 16 << 10;

bool supervisor_only(Op op) {
  return op == Op::start || op == Op::join || op == Op::sync || op == Op::exchange || op == Op::skip;
}

}  // namespace

TileCore::TileCore(const TileEnvironment& environment, TileId id, std::span<std::byte> memory)
    : environment_(environment), memory_(memory, environment.code), id_(id) {}

std::unique_ptr<Core> make_core(const TileEnvironment& environment, TileId id, std::span<std::byte> memory) {
  return std::make_unique<TileCore>(environment, id, memory);
}

void TileCore::attach(blocks::Replacements& replacements) {
  matrix_datapath_ = replacements.block(environment_.chip, id_, make_matrix_model);
  vector_datapath_ = replacements.block(environment_.chip, id_, make_vector_model);
  has_datapath_ = matrix_datapath_ != nullptr || vector_datapath_ != nullptr;
  if (blocks::Processor* processor = replacements.processor({environment_.chip, id_})) attach(*processor);
}

void TileCore::attach(blocks::Processor& processor) {
  processor_ = &processor;
  review_attachments();
}

void TileCore::start(TileAddress entry) {
  memory_.forget_code();
  clock_ = workers_end_ = {};
  retired_ = retired_when_reported_ = 0;
  unreported_ = {};
  launch_ = {};
  steady_ = {};
  supersteps_.clear();
  worker_stack_top_ = worker_stack_bytes_ = 0;
  sync_group_ = {};
  float_traps_ = 0;
  io_tile_ = false;
  last_stop_ = Stop::budget;
  supervisor_ = worker_ = {};
  supervisor_.pc = entry.value;
  supervisor_.x[xreg::sp] = isa::memory_base + memory_.size();
  exit_code_ = 0;
  console_.clear();
  trace_.clear();
  seed(0);
  interrupts_ = {};
  if (processor_ != nullptr) processor_->restart();
  if (is_checked_) checker_->start();
  if (is_checked_) check_context();
  for (TileObserver* observer : observers_) observer->started();
}

Core::Progress TileCore::take_turn(const Turn& turn) {
  return is_watched_ ? take_watched_turn(turn) : take_plain_turn(turn);
}

Core::Progress TileCore::take_plain_turn(const Turn& turn) {
  if (turn.release) {
    clock_ = *turn.release;
    last_stop_ = Stop::budget;
    supervisor_.pc += 4;
  }
  budget_ = turn.budget;
  activity_ = turn.activity;
  const int64_t retired_before = retired_;
  const bool is_superstep = turn.release && may_use_supersteps();
  Superstep* superstep = is_superstep ? run_compiled(turn.deadline) : nullptr;
  if (superstep == nullptr && turn.release) retired_when_reported_ = retired_;
  try {
    if (superstep == nullptr && is_superstep && turn.supersteps != nullptr && supersteps_.wants_another()) {
      superstep = run_and_compile(turn.deadline, *turn.supersteps);
    } else if (superstep == nullptr) {
      supersteps_.lose_track();
      last_stop_ = may_step_ ? run_in_steps(turn.deadline) : run_until_stopped(turn.deadline);
    }
  } catch (const Trap& trap) {
    throw Trap(locate(trap.fault));
  }
  return {last_stop_, io_tile_,
          clock_,     retired_ - retired_before,
          sync_,      superstep != nullptr ? &superstep->list : nullptr};
}

Fault TileCore::locate(Fault fault) const {
  fault.chip = environment_.chip;
  fault.tile = id_;
  fault.context = context_number();
  fault.pc = TileAddress{in_worker() ? worker_.pc : supervisor_.pc};
  return fault;
}

[[gnu::always_inline]] inline Stop TileCore::complete(const Interpreted& done, Cycles deadline) {
  retired_ += done.retired;
  issue(done.retired + done.divisions * (environment_.machine.tile.divide_issues - 1));
  if (done.reason == Interpreted::Reason::trap) {
    if (at_peripheral(done)) return Stop::access;
    throw Trap(done.cause, done.value, done.detail);
  }
  FloatWatch::raise(float_traps_, context().fflags);
  const Stop stop = done.reason == Interpreted::Reason::tile_instruction ? execute(done.instruction) : Stop::budget;
  const bool never_ends = done.reason == Interpreted::Reason::stuck && deadline != no_deadline &&
                          (in_worker() || !interrupts_.are_enabled());
  if (context_clock() > deadline || never_ends) throw Trap(FaultCause::cycle_limit);
  if (stop == Stop::sync || stop == Stop::skip || stop == Stop::exited) report_activity(false);
  return stop;
}

Interpreted TileCore::run_scalars() {
  Interpreted watched{};
  if (compiler_ != nullptr) {
    watched = interpret_watched(context(), memory_, budget_, watch());
    if (watched.reason == Interpreted::Reason::code_changed) compiler_->give_up();
    if (compiler_->has_given_up()) compiler_ = nullptr;
    if (watched.reason != Interpreted::Reason::stepped) return watched;
  }
  const int64_t left = budget_ - watched.retired;
  Interpreted done = memory_.is_timing_only() || is_checked_ ? interpret_watched(context(), memory_, left, watch())
                                                             : run_context(context(), memory_, left);
  done.retired += watched.retired;
  done.divisions += watched.divisions;
  return done;
}

Stop TileCore::run_until_stopped(Cycles deadline) {
  Stop stop = Stop::budget;
  while (budget_ > 0 && stop == Stop::budget) stop = complete(run_scalars(), deadline);
  return stop;
}

Stop TileCore::run_batch(Cycles deadline) { return complete(run_scalars(), deadline); }

Stop TileCore::run_one(Cycles deadline) {
  if (!is_at_mark()) return complete(interpret_watched(context(), memory_, 0, watch(), true), deadline);
  const uint32_t pc = context().pc;
  const AtExit mark_again([this, pc] { memory_.set_mark(pc, true); });
  memory_.set_mark(pc, false);
  return run_one(deadline);
}

void TileCore::issue(int64_t slots) {
  const int64_t rotation = environment_.machine.tile.workers;
  budget_ -= slots;
  if (in_worker()) {
    worker_clock_ += Cycles{slots * rotation};
  } else if (workers_end_ <= clock_) {
    clock_ += Cycles{slots};
  } else if (Cycles{slots * rotation} <= workers_end_ - clock_) {
    clock_ += Cycles{slots * rotation};
  } else {
    const int64_t among_workers = std::min(slots, ceil_div((workers_end_ - clock_).value, rotation));
    clock_ += Cycles{among_workers * rotation + slots - among_workers};
  }
}

/// Any context, even the supervisor alone, has one slot's share of a unit.
void TileCore::occupy_unit(int64_t slots) {
  // The host's SIMD does about so many in the time that a scalar instruction takes.
  constexpr int64_t slots_for_instruction = 16;
  budget_ -= slots / slots_for_instruction;
  (in_worker() ? worker_clock_ : clock_) += Cycles{slots * environment_.machine.tile.workers};
}

void TileCore::call_vector(TileAddress address, Slice slice) {
  VectorCall call = fetch_vector(memory_, address, slice);
  call.is_misled = steady_.is_misled;
  const Machine& machine = environment_.machine;
  occupy_unit(vector_datapath_ == nullptr ? execute_vector(machine, memory_, random_, call, float_traps_)
                                          : execute_vector_in(*vector_datapath_, context_clock(), machine, memory_,
                                                              random_, call, float_traps_));
  count_activity(call, unreported_);
  if (is_checked_) checker_->check(address, call);
  if (compiler_ == nullptr) return;
  compiler_->note_load({address.value, address.value + uint32_t{sizeof(call.op)}});
  if (!call.window().empty()) compiler_->note_call(call, in_worker());
  if (checks_values(call)) compiler_->give_up();
}

void TileCore::call_matrix(TileAddress address, Slice slice) {
  const Machine& machine = environment_.machine;
  MatrixCall call = fetch_matrix(machine, memory_, address, slice);
  call.is_misled = steady_.is_misled;
  occupy_unit(execute_matrix(machine, memory_, call, address, float_traps_, matrix_datapath_, context_clock()));
  count_activity(machine, call, unreported_);
  if (is_checked_) checker_->check(address, call);
  if (compiler_ == nullptr) return;
  compiler_->note_load({address.value, address.value + call.op.stored_bytes()});
  if (!call.window().empty()) compiler_->note_call(call, in_worker());
}

Stop TileCore::execute(const Instruction& instruction) {
  if (in_worker() ? supervisor_only(instruction.op) : instruction.op == Op::exit) {
    throw Trap(FaultCause::wrong_context, instruction.word());
  }
  if (instruction.op == Op::ebreak && is_at_mark()) {
    // The next turn shows the real instruction to the observers.
    budget_ = 0;
    return Stop::budget;
  }
  if (instruction.op == Op::ecall && console_.size() >= console_capacity) return Stop::console_full;
  Context& self = context();
  const uint32_t a = self.x[instruction.rs1];
  const uint32_t b = self.x[instruction.rs2];
  const uint32_t c = self.x[instruction.rs3()];
  issue(1);
  ++retired_;

  switch (instruction.op) {
    case Op::vector: call_vector(TileAddress{a}, {b, c}); break;
    case Op::matrix: call_matrix(TileAddress{a}, {b, c}); break;
    case Op::steady: steady_.is_declared = in_worker(); break;
    case Op::start: start_workers(a, b, c); break;
    case Op::join: join(); break;
    case Op::exit: exit_worker(); return Stop::budget;
    case Op::sync:
    case Op::exchange:
      join();
      sync_ = {static_cast<isa::Zone>(instruction.funct2()), TileAddress{a}, instruction.op == Op::exchange ? b : 0};
      if (sync_.zone == isa::Zone::system) sync_.group = sync_group();
      return Stop::sync;
    case Op::skip:
      join();
      if (a == 0) break;
      sync_ = {.syncs_to_skip = a};
      return Stop::skip;
    case Op::ecall:
      if (system_call() == Stop::exited) return Stop::exited;
      break;
    case Op::wfi:
    case Op::mret: execute_privileged(instruction); return Stop::budget;
    case Op::csr: access_csr(instruction); break;
    case Op::fence_i: memory_.forget_code(); break;
    case Op::abort: throw Trap(FaultCause::aborted, b, a);
    default: throw Trap(FaultCause::breakpoint);
  }
  self.pc += 4;
  return Stop::budget;
}

void TileCore::start_workers(uint32_t entry, uint32_t argument, uint32_t count) {
  if (count > environment_.machine.tile.workers) throw Trap(FaultCause::bad_operation, count);
  join();
  launch_ = {entry, argument, count, 0};
  if (in_worker()) enter_worker();
}

void TileCore::enter_worker() {
  worker_clock_ = clock_ + Cycles{launch_.current};
  prepare_worker(worker_, launch_.current);
  if (compiler_ != nullptr) compiler_->note_worker(launch_.current);
  if (is_checked_) check_context();
}

void TileCore::exit_worker() {
  for (const AddressRange range : steady_.stored) {
    memory_.forget(range);
    if (compiler_ != nullptr) compiler_->note_forgotten(range);
  }
  steady_.stored.clear();
  steady_.is_declared = steady_.is_misled = false;
  workers_end_ = std::max(workers_end_, worker_clock_);
  if (++launch_.current < launch_.count) return enter_worker();
  if (is_checked_) check_context();
  if (environment_.tracing != Tracing::off) trace_vertex(clock_, workers_end_, launch_.argument);
  unreported_[Count::tile_cycles] = (workers_end_ - clock_).value;
  report_activity(true);
  if (compiler_ != nullptr) compiler_->note_vertex(clock_ - release_, workers_end_ - release_, launch_.argument);
}

void TileCore::report_activity(bool ends_vertex) {
  unreported_[Count::instructions] = retired_ - std::exchange(retired_when_reported_, retired_);
  if (activity_ != nullptr) *activity_ += unreported_;
  if (compiler_ != nullptr) compiler_->note_activity(unreported_);
  if (ends_vertex && environment_.tracing == Tracing::activity)
    unreported_.for_each(ActivityRecords(trace_, TraceRecord::Kind::vertex_activity, id_));
  unreported_ = {};
}

void TileCore::prepare_worker(Context& worker, uint32_t index) const {
  worker.pc = launch_.entry;
  worker.fflags = 0;
  worker.frm = supervisor_.frm;
  worker.x = {};
  worker.x[xreg::a0] = launch_.argument;
  worker.x[xreg::a1] = index;
  worker.x[xreg::sp] = worker_stack_top_ - index * worker_stack_bytes_;
}

Stop TileCore::system_call() {
  auto& x = context().x;
  switch (static_cast<isa::SystemCall>(x[xreg::a7])) {
    case isa::SystemCall::write:
      x[xreg::a0] = write_console(x[xreg::a0], x[xreg::a1], x[xreg::a2]);
      return Stop::budget;
    case isa::SystemCall::exit:
    case isa::SystemCall::exit_group:
      exit_code_ = static_cast<uint8_t>(x[xreg::a0]);
      clock_ = std::max(context_clock(), workers_end_);
      return Stop::exited;
  }
  throw Trap(FaultCause::bad_system_call, x[xreg::a7]);
}

uint32_t TileCore::write_console(uint32_t file, uint32_t address, uint32_t bytes) {
  if (file != 1 && file != 2) return -EBADF;
  if (bytes == 0) return 0;
  if (!memory_.contains(address, bytes)) return -EFAULT;
  if (!memory_.knows({address, address + bytes})) throw Trap(FaultCause::unknown_value, address);
  const ConsoleRecord record{file, bytes};
  console_.append(reinterpret_cast<const char*>(&record), sizeof(record));
  console_.append(reinterpret_cast<const char*>(memory_.readable(address, bytes)), bytes);
  return bytes;
}

void TileCore::seed(uint32_t value) {
  random_ = RandomGenerator(uint64_t{value} << 32 | environment_.chip.value << 16 | id_.value);
  random_.is_known = !steady_.is_misled;
}

}  // namespace ipusim::sim
