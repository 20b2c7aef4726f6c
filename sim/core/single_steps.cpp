// How a tile's core executes one instruction at a time, for observers, for a processor in RTL and as a reference.

#include <algorithm>
#include <cstring>

#include "sim/core/architecture/disassembler.hpp"
#include "sim/core/tile_core.hpp"
#include "support/at_exit.hpp"

namespace ipusim::sim {
namespace {

/// Which registers an instruction names in its fields.
struct Operands {
  bool reads_rs1 = false, reads_rs2 = false, writes_rd = false, writes_float = false;
};

Operands float_operands(FloatOp op) {
  using enum FloatOp;
  const bool gives_integer = op == to_int || op == to_uint || (op >= eq && op <= move_to_int);
  return {op == from_int || op == from_uint || op == move_from_int, false, gives_integer, !gives_integer};
}

Operands operands_of(const Instruction& instruction) {
  const Op op = instruction.op;
  const auto within = [op](Op first, Op last) { return op >= first && op <= last; };
  if (within(Op::lui, Op::jal)) return {.writes_rd = true};
  if (op == Op::jalr || within(Op::lb, Op::lhu) || within(Op::addi, Op::srai)) return {true, false, true};
  if (within(Op::beq, Op::bgeu) || within(Op::sb, Op::sw)) return {true, true};
  if (within(Op::add, Op::and_) || within(Op::mul, Op::remu)) return {true, true, true};
  if (within(Op::flw, Op::fsh)) return {.reads_rs1 = true, .writes_float = op == Op::flw || op == Op::flh};
  if (within(Op::fadd_s, Op::fmadd_s)) return {.writes_float = true};
  if (within(Op::float_s, Op::float_h)) return float_operands(instruction.float_op());
  if (op == Op::csr) return {.reads_rs1 = (instruction.funct3() & 4) == 0, .writes_rd = true};
  const bool is_extension = within(Op::start, Op::matrix) && op != Op::steady;
  return {is_extension, is_extension};
}

uint32_t scalar_at(const TileMemory& memory, const MemoryAccess& access) {
  uint32_t value = 0;
  if (memory.contains(access.address, access.bytes))
    std::memcpy(&value, memory.readable({access.address, access.address + access.bytes}), access.bytes);
  return value;
}

}  // namespace

/// The supervisor, as a processor sees it during one step.
class TileCore::SupervisorView final : public blocks::Supervisor {
 public:
  SupervisorView(TileCore& core, Cycles deadline) : core_(core), deadline_(deadline) {}

  Next next() override {
    const Step step = core_.next_step();
    return {step.pc, step.word, kind_of(step)};
  }
  [[nodiscard]] std::span<const uint32_t, 32> registers() const override {
    return std::span(core_.supervisor_.x).first<32>();
  }
  TileMemory& memory() override { return core_.memory_; }
  [[nodiscard]] Cycles clock() const override { return core_.clock_; }
  [[nodiscard]] std::string disassemble(uint32_t word, uint32_t pc) const override {
    return sim::disassemble(word, pc).text;
  }

  blocks::Retirement execute() override { return core_.step(deadline_); }
  void adopt(const blocks::Retirement& retired) override {
    if (retired.rd_addr != 0) core_.supervisor_.x[retired.rd_addr] = retired.rd_wdata;
    core_.supervisor_.pc = retired.pc_wdata;
    ++core_.retired_;
    spend(1);
  }
  void spend(int64_t slots) override {
    core_.issue(slots);
    if (core_.clock_ > deadline_) throw Trap(FaultCause::cycle_limit);
  }

 private:
  [[nodiscard]] Kind kind_of(const Step& step) const {
    const Op op = step.instruction.op;
    const auto exists = [&](const MemoryAccess& access) {
      return core_.memory_.contains(access.address, access.bytes);
    };
    if (step.pc % 4 != 0 || !exists({step.pc, 4}) || !std::ranges::all_of(step.accesses, exists) ||
        (op >= Op::fence_i && op <= Op::mret)) {
      return Kind::model_only;
    }
    if (op == Op::illegal) return Kind::unknown;
    if (op == Op::fence || (op > Op::remu && op != Op::steady)) return Kind::served;
    return !step.accesses.empty() && step.accesses[0].address % step.accesses[0].bytes != 0 ? Kind::misaligned
                                                                                            : Kind::base;
  }

  TileCore& core_;
  Cycles deadline_;
};

blocks::Retirement TileCore::step(Cycles deadline) {
  const Step next = next_step();
  const Instruction& instruction = next.instruction;
  const Operands operands = operands_of(instruction);
  const Context& self = context();
  blocks::Retirement record{.insn = next.word, .pc_rdata = next.pc};
  if (operands.reads_rs1) record.rs1_rdata = self.x[record.rs1_addr = instruction.rs1];
  if (operands.reads_rs2) record.rs2_rdata = self.x[record.rs2_addr = instruction.rs2];

  last_stop_ = run_one(deadline);

  // The core stays at a sync until it is released, and a worker that exits leaves its context to the next.
  record.pc_wdata = last_stop_ == Stop::budget && instruction.op != Op::exit ? self.pc : next.pc + 4;
  if (operands.writes_rd && instruction.rd != discard_register) record.rd_addr = instruction.rd;
  if (instruction.op == Op::ecall && last_stop_ == Stop::budget) record.rd_addr = xreg::a0;
  record.rd_wdata = self.x[record.rd_addr];
  if (operands.writes_float) {
    record.frd_wvalid = 1;
    record.frd_wdata = self.f[record.frd_addr = instruction.rd];
  }
  for (const MemoryAccess& access : next.accesses) {
    record.mem_addr = access.address;
    (access.write ? record.mem_wmask : record.mem_rmask) = (1U << access.bytes) - 1;
    (access.write ? record.mem_wdata : record.mem_rdata) = scalar_at(memory_, access);
  }
  return record;
}

Stop TileCore::run_in_steps(Cycles deadline) {
  const AtExit stop_recording([this] { memory_.record_into(nullptr); });
  // Single instructions are slow, and the device must go on answering its host.
  constexpr int64_t most_slots = 1 << 16;
  budget_ = std::min(budget_, most_slots);
  last_stop_ = Stop::budget;
  while (budget_ > 0 && last_stop_ == Stop::budget) {
    const bool in_processor = processor_ != nullptr && !in_worker();
    if (const int64_t unseen = follow_peripheral() || in_processor ? 0 : unseen_instructions(); unseen > 0) {
      const int64_t held_back = budget_ - std::min(budget_, unseen);
      budget_ -= held_back;
      last_stop_ = run_batch(deadline);
      budget_ += held_back;
      continue;
    }
    if (is_checked_) checker_->note_written_from_outside(std::exchange(written_from_outside_, {}));
    Step next = next_step();
    if (!std::ranges::all_of(observers_, [&](TileObserver* observer) { return observer->allows(next); })) break;
    const Context& self = context();
    memory_.record_into(&next.accesses);
    if (SupervisorView view(*this, deadline); in_processor) {
      processor_->step(view);
    } else {
      last_stop_ = run_one(deadline);
    }
    memory_.record_into(nullptr);
    if (last_stop_ == Stop::console_full || last_stop_ == Stop::access) break;
    for (TileObserver* observer : observers_) observer->executed(next, self);
  }
  return last_stop_;
}

}  // namespace ipusim::sim
