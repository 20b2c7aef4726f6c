// The tile's control and status registers (Zicsr).

#include "sim/core/tile_core.hpp"

namespace ipusim::sim {
namespace {

constexpr uint32_t fflags = 0x001, frm = 0x002, fcsr = 0x003;
constexpr uint32_t cycle = 0xc00, time = 0xc01, instret = 0xc02;
constexpr uint32_t cycleh = 0xc80, timeh = 0xc81, instreth = 0xc82;

constexpr uint32_t number_of(isa::Csr csr) { return static_cast<uint32_t>(csr); }
uint32_t number_of(const Instruction& instruction) { return instruction.word() >> 20; }

}  // namespace

void TileCore::access_csr(const Instruction& instruction) {
  enum Kind : uint32_t { swap = 1, set = 2 };
  const bool immediate = (instruction.funct3() & 4) != 0;
  const uint32_t operand = immediate ? instruction.rs1 : context().x[instruction.rs1];
  const uint32_t kind = instruction.funct3() & 3;
  const uint32_t old = read_csr(instruction);
  if (compiler_ != nullptr) {
    // Of all these instructions, a compiled superstep can hold only a plain write of the sync group.
    const uint32_t word = number_of(instruction) - number_of(isa::Csr::sync_group);
    const bool is_plain = word < sync_group_.size() && kind == swap && instruction.rd == discard_register;
    is_plain ? compiler_->note_group_write(word) : compiler_->give_up();
  }
  const uint32_t value = kind == swap ? operand : kind == set ? old | operand : old & ~operand;
  if ((kind == swap || instruction.rs1 != 0) && !poke_csr(number_of(instruction), value))
    throw Trap(FaultCause::illegal_instruction, instruction.word());
  context().x[instruction.rd] = old;
}

uint32_t TileCore::read_csr(const Instruction& instruction) {
  const uint32_t number = number_of(instruction);
  // The instruction has been counted already.
  if (number == instret || number == instreth)
    return static_cast<uint32_t>((retired_ - 1) >> (number == instret ? 0 : 32));
  if (peripheral_ != nullptr && number == Interrupts::mip)
    return peripheral_->catch_up(context_clock(), true) ? Interrupts::external : 0;
  const std::optional<uint32_t> value = peek_csr(number);
  if (!value) throw Trap(FaultCause::illegal_instruction, instruction.word());
  if (in_worker() && interrupts_.read(number)) throw Trap(FaultCause::wrong_context, instruction.word());
  return *value;
}

std::optional<uint32_t> TileCore::peek_csr(uint32_t number) {
  const Context& self = context();
  switch (number) {
    case fflags: return self.fflags;
    case frm: return self.frm;
    case fcsr: return self.frm << 5 | self.fflags;
    case cycle:
    case time: return static_cast<uint32_t>(context_clock().value);
    case cycleh:
    case timeh: return static_cast<uint32_t>(context_clock().value >> 32);
    case instret: return static_cast<uint32_t>(retired_);
    case instreth: return static_cast<uint32_t>(retired_ >> 32);
    case number_of(isa::Csr::worker_stack_top): return worker_stack_top_;
    case number_of(isa::Csr::worker_stack_bytes): return worker_stack_bytes_;
    case number_of(isa::Csr::seed): return 0;
    case number_of(isa::Csr::sync_group): return sync_group_[0];
    case number_of(isa::Csr::sync_group_high): return sync_group_[1];
    case number_of(isa::Csr::io_tile): return io_tile_ ? 1 : 0;
    case number_of(isa::Csr::float_traps): return float_traps_;
    case number_of(isa::Csr::tile): return id_.value;
    case number_of(isa::Csr::chip): return environment_.chip.value;
    case number_of(isa::Csr::context): return context_number();
    case number_of(isa::Csr::workers): return static_cast<uint32_t>(environment_.machine.tile.workers);
    case number_of(isa::Csr::host_word): return environment_.host_word;
    default: return peripheral_ != nullptr ? interrupts_.read(number) : std::nullopt;
  }
}

bool TileCore::poke_csr(uint32_t number, uint32_t value) {
  Context& self = context();
  switch (number) {
    case fflags: self.fflags = value & 0x1f; break;
    case frm: self.frm = value & 7; break;
    case fcsr:
      self.fflags = value & 0x1f;
      self.frm = value >> 5 & 7;
      break;
    case number_of(isa::Csr::worker_stack_top):
    case number_of(isa::Csr::worker_stack_bytes):
      (number == number_of(isa::Csr::worker_stack_top) ? worker_stack_top_ : worker_stack_bytes_) = value;
      // They have the workers' stack pointers built in.
      supersteps_.clear();
      if (is_checked_ && !in_worker()) check_context();
      break;
    case number_of(isa::Csr::seed): seed(value); break;
    case number_of(isa::Csr::sync_group): sync_group_[0] = value; break;
    case number_of(isa::Csr::sync_group_high): sync_group_[1] = value; break;
    case number_of(isa::Csr::io_tile): io_tile_ = value != 0; break;
    case number_of(isa::Csr::float_traps): float_traps_ = value; break;
    default: return peripheral_ != nullptr && interrupts_.write(number, value);
  }
  return true;
}

}  // namespace ipusim::sim
