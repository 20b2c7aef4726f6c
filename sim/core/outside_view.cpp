// What debuggers and peripherals see of a tile.

#include <cstring>

#include "sim/core/tile_core.hpp"

namespace ipusim::sim {
namespace {

/// Of a scalar load or store; its address is left 0.
std::optional<MemoryAccess> access_of(Op op) {
  switch (op) {
    case Op::lb:
    case Op::lbu: return {{0, 1, false}};
    case Op::lh:
    case Op::lhu:
    case Op::flh: return {{0, 2, false}};
    case Op::lw:
    case Op::flw: return {{0, 4, false}};
    case Op::sb: return {{0, 1, true}};
    case Op::sh:
    case Op::fsh: return {{0, 2, true}};
    case Op::sw:
    case Op::fsw: return {{0, 4, true}};
    default: return std::nullopt;
  }
}

}  // namespace

Step TileCore::next_step() {
  const Context& self = context();
  Step step{context_number(), context_clock(), self.pc};
  if (memory_.contains(self.pc, sizeof(step.word)))
    std::memcpy(&step.word, memory_.readable({self.pc, self.pc + 4}), sizeof(step.word));
  step.instruction = decode(step.word);
  if (auto access = access_of(step.instruction.op)) {
    access->address = self.x[step.instruction.rs1] + step.instruction.word();
    step.accesses.push_back(*access);
  }
  return step;
}

void TileCore::enable_peripherals(blocks::Peripheral* design) {
  has_peripherals_ = true;
  peripheral_ = design;
  if (design != nullptr) design->master(memory_);
  review_attachments();
}

bool TileCore::at_peripheral(const Interpreted& done) {
  if (!has_peripherals_ || (done.cause != FaultCause::bad_load && done.cause != FaultCause::bad_store)) return false;
  const Op op = next_step().instruction.op;
  return (op == Op::lw || op == Op::sw) && done.value >= isa::peripheral_base && done.value % 4 == 0;
}

PeripheralAccess TileCore::access() {
  const Step step = next_step();
  const MemoryAccess& word = step.accesses.at(0);
  return {word.address - isa::peripheral_base, word.write ? context().x[step.instruction.rs2] : 0, word.write};
}

void TileCore::finish_access(uint32_t loaded, Cycles wait) {
  const Step step = next_step();
  if (step.instruction.op == Op::lw) context().x[step.instruction.rd] = loaded;
  context().pc += 4;
  issue(1);
  stall(wait);
  ++retired_;
  last_stop_ = Stop::budget;
  for (TileObserver* observer : observers_) observer->executed(step, context());
}

void TileCore::stall(Cycles time) {
  const int64_t slot = in_worker() ? environment_.machine.tile.workers : 1;
  (in_worker() ? worker_clock_ : clock_) += Cycles{round_up(time.value, slot)};
}

bool TileCore::follow_peripheral() {
  const bool listens = interrupts_.are_enabled() && !in_worker();
  if (peripheral_ == nullptr || (!listens && !peripheral_->is_awake())) return false;
  if (peripheral_->catch_up(context_clock(), listens) && listens) {
    supervisor_.pc = interrupts_.take(supervisor_.pc);
    issue(1);
  }
  return true;
}

void TileCore::execute_privileged(const Instruction& instruction) {
  if (peripheral_ == nullptr) throw Trap(FaultCause::illegal_instruction, instruction.word());
  if (instruction.op == Op::wfi) {
    stall(peripheral_->await_interrupt(context_clock()));
    context().pc += 4;
    return;
  }
  if (in_worker()) throw Trap(FaultCause::wrong_context, instruction.word());
  supervisor_.pc = interrupts_.leave();
}

Context* TileCore::live_context(uint32_t number) {
  if (number == 0) return &supervisor_;
  return number == context_number() ? &worker_ : nullptr;
}

std::optional<Context> TileCore::waiting_worker(uint32_t number) const {
  if (!in_worker() || number <= context_number() || number > launch_.count) return std::nullopt;
  Context worker;
  prepare_worker(worker, number - 1);
  return worker;
}

}  // namespace ipusim::sim
