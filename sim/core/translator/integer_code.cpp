// RV32IM without its jumps, as x86-64.

#include "sim/core/translator/emitter.hpp"

namespace ipusim::sim::translator {
namespace {

using namespace x86;
using asmjit::InstId;

class Integers {
 public:
  Integers(Emitter& out, const Instruction& instruction) : out_(out), i_(instruction), rd_(out.result_x(i_.rd)) {}

  void constant(uint32_t value) { out_.write_x(i_.rd, Imm(static_cast<int32_t>(value))); }

  void load(InstId move, uint32_t bytes) {
    out_.emit(move, rd_, out_.access(i_, bytes, false));
    out_.write_x(i_.rd, rd_);
  }

  void store(uint32_t bytes) {
    const Mem place = out_.access(i_, bytes, true);
    const Gp value = out_.read_x(i_.rs2, eax);
    out_.mov(place, bytes == 1 ? Gp(value.r8()) : bytes == 2 ? Gp(value.r16()) : value);
  }

  void binary(InstId op, Operand b) {
    Operand a = out_.x(i_.rs1);
    const Operand& result = out_.x(i_.rd);
    if (result == b && op != Inst::kIdSub) std::swap(a, b);
    if (result == a && (result.isReg() || (!b.isMem() && op != Inst::kIdImul))) {
      out_.emit(op, result, b);
      return;
    }
    const Gp work = result == b ? Gp(eax) : rd_;
    out_.emit(Inst::kIdMov, work, a);
    out_.emit(op, work, b);
    out_.write_x(i_.rd, work);
  }

  void add_immediate() {
    if (i_.rs1 == 0) return constant(i_.word());
    if (i_.imm == 0) return out_.write_x(i_.rd, out_.read_x(i_.rs1, rd_));
    if (i_.rd == i_.rs1 || out_.x(i_.rs1).isMem()) return binary(Inst::kIdAdd, Imm(i_.imm));
    out_.lea(rd_, ptr(out_.x(i_.rs1).as<Gp>().r64(), i_.imm));
    out_.write_x(i_.rd, rd_);
  }

  void add() {
    const Operand &a = out_.x(i_.rs1), &b = out_.x(i_.rs2);
    if (a.isMem() || b.isMem() || rd_ == a || rd_ == b) return binary(Inst::kIdAdd, b);
    out_.lea(rd_, ptr(a.as<Gp>().r64(), b.as<Gp>().r64()));
    out_.write_x(i_.rd, rd_);
  }

  void and_immediate() {
    if (i_.imm != 0xff || out_.x(i_.rs1).isMem()) return binary(Inst::kIdAnd, Imm(i_.imm));
    out_.movzx(rd_, out_.x(i_.rs1).as<Gp>().r8());
    out_.write_x(i_.rd, rd_);
  }

  void shift(InstId op) {
    out_.emit(op, rd_, out_.x(i_.rs1), out_.read_x(i_.rs2, ecx));
    out_.write_x(i_.rd, rd_);
  }

  void set_if(CondCode condition, const Operand& b) {
    const Gp a = out_.read_x(i_.rs1, ecx);
    out_.xor_(eax, eax);
    out_.emit(Inst::kIdCmp, a, b);
    out_.set(condition, al);
    out_.write_x(i_.rd, eax);
  }

  void multiply_high(bool first_signed, bool second_signed) {
    const auto widen = [&](const Gp& to, uint8_t from, bool is_signed) {
      out_.emit(is_signed ? Inst::kIdMovsxd : Inst::kIdMov, is_signed ? to : Gp(to.r32()), out_.x(from));
    };
    widen(rax, i_.rs1, first_signed);
    widen(rcx, i_.rs2, second_signed);
    out_.imul(rax, rcx);
    out_.shr(rax, 32);
    out_.write_x(i_.rd, eax);
  }

  void divide(bool is_signed, const Gp& part) {
    // The host would trap on 0, and might on -1.
    out_.emit(Inst::kIdMov, ecx, out_.x(i_.rs2));
    out_.lea(eax, ptr(rcx, 1));
    out_.cmp(eax, 1);
    out_.jbe(out_.give_up());
    out_.count_division();
    out_.emit(Inst::kIdMov, eax, out_.x(i_.rs1));
    out_.mov(dword_ptr(rsp, Emitter::spare_slot), edx);
    if (is_signed) {
      out_.cdq(edx, eax);
      out_.idiv(edx, eax, ecx);
    } else {
      out_.xor_(edx, edx);
      out_.div(edx, eax, ecx);
    }
    out_.mov(ecx, part);
    out_.mov(edx, dword_ptr(rsp, Emitter::spare_slot));
    out_.write_x(i_.rd, ecx);
  }

 private:
  Emitter& out_;
  const Instruction& i_;
  Gp rd_;
};

}  // namespace

bool emit_integer(Emitter& out, const Instruction& instruction) {
  Integers code(out, instruction);
  const Operand& b = out.x(instruction.rs2);
  const Imm immediate(instruction.imm);
  const Imm distance(instruction.imm & 31);
  switch (instruction.op) {
    case Op::lui: code.constant(instruction.word()); break;
    case Op::auipc: code.constant(out.pc + instruction.word()); break;
    case Op::lb: code.load(Inst::kIdMovsx, 1); break;
    case Op::lh: code.load(Inst::kIdMovsx, 2); break;
    case Op::lw: code.load(Inst::kIdMov, 4); break;
    case Op::lbu: code.load(Inst::kIdMovzx, 1); break;
    case Op::lhu: code.load(Inst::kIdMovzx, 2); break;
    case Op::sb: code.store(1); break;
    case Op::sh: code.store(2); break;
    case Op::sw: code.store(4); break;
    case Op::addi: code.add_immediate(); break;
    case Op::slti: code.set_if(CondCode::kL, immediate); break;
    case Op::sltiu: code.set_if(CondCode::kB, immediate); break;
    case Op::xori: code.binary(Inst::kIdXor, immediate); break;
    case Op::ori: code.binary(Inst::kIdOr, immediate); break;
    case Op::andi: code.and_immediate(); break;
    case Op::slli: code.binary(Inst::kIdShl, distance); break;
    case Op::srli: code.binary(Inst::kIdShr, distance); break;
    case Op::srai: code.binary(Inst::kIdSar, distance); break;
    case Op::add: code.add(); break;
    case Op::sub: code.binary(Inst::kIdSub, b); break;
    case Op::sll: code.shift(Inst::kIdShlx); break;
    case Op::slt: code.set_if(CondCode::kL, b); break;
    case Op::sltu: code.set_if(CondCode::kB, b); break;
    case Op::xor_: code.binary(Inst::kIdXor, b); break;
    case Op::srl: code.shift(Inst::kIdShrx); break;
    case Op::sra: code.shift(Inst::kIdSarx); break;
    case Op::or_: code.binary(Inst::kIdOr, b); break;
    case Op::and_: code.binary(Inst::kIdAnd, b); break;
    case Op::fence: break;
    case Op::mul: code.binary(Inst::kIdImul, b); break;
    case Op::mulh: code.multiply_high(true, true); break;
    case Op::mulhsu: code.multiply_high(true, false); break;
    case Op::mulhu: code.multiply_high(false, false); break;
    case Op::div: code.divide(true, eax); break;
    case Op::divu: code.divide(false, eax); break;
    case Op::rem: code.divide(true, edx); break;
    case Op::remu: code.divide(false, edx); break;
    default: return false;
  }
  return true;
}

}  // namespace ipusim::sim::translator
