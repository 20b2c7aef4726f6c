#include "sim/core/interpreter.hpp"

#include <cstring>
#include <type_traits>

#include "sim/base/integer_division.hpp"
#include "sim/core/architecture/floating_point.hpp"
#include "sim/core/watched_memory.hpp"

namespace ipusim::sim {
namespace {

using Reason = Interpreted::Reason;

/// Everything here is inlined into `interpret`, so that the members live in host registers.
/// Methods that return bool say whether execution goes on.
template <bool is_watched>
class Interpreter {
 public:
  Interpreter(Context& context, CodeMemory& memory, int64_t budget, Interpreted& outcome,
              const WatchedMemory* watch = nullptr)
      : context_(context),
        memory_(memory),
        outcome_(outcome),
        watch_(watch),
        bytes_(is_watched ? memory.storage() : memory.bytes().data()),
        size_(memory.size()),
        budget_(budget) {}

  void run(bool only_one) {
    if (!begin()) return;
    while (step()) {
      ++retired_;
      if (only_one) return (void)stop(Reason::stepped, pc() + 4);
    }
  }

  /// The instructions before a checker's finding count, as those before any trap do.
  void run_until_a_finding(bool only_one) {
    try {
      run(only_one);
    } catch (const Trap& finding) {
      stop(Reason::trap, context_.pc);
      outcome_.cause = finding.fault.cause;
      outcome_.value = static_cast<uint32_t>(finding.fault.value);
      outcome_.detail = finding.fault.detail;
    }
  }

 private:
  bool begin() {
    if (!fetchable(context_.pc)) {
      outcome_ = {Reason::trap, FaultCause::bad_fetch, context_.pc};
      return false;
    }
    enter(context_.pc);
    return true;
  }

  bool step() {
    const Instruction& i = *next_++;
    if (is_watched && !watch_->watches(i, pc())) return stop(Reason::stepped, pc());
    auto& x = context_.x;
    auto& f = context_.f;
    const uint32_t a = x[i.rs1];
    const uint32_t b = x[i.rs2];
    const uint32_t imm = i.word();
    const auto write = [&](auto value) {
      x[i.rd] = static_cast<uint32_t>(value);
      return true;
    };
    const auto as_signed = [](uint32_t value) { return static_cast<int32_t>(value); };
    const auto single = [&](uint32_t index) { return double{std::bit_cast<float>(f[index])}; };

    switch (i.op) {
      case Op::lui: return write(imm);
      case Op::auipc: return write(pc() + imm);
      case Op::jal: return jump_and_link(pc() + imm, i);
      case Op::jalr: return jump_and_link((a + imm) & ~1U, i);
      case Op::beq: return a != b || jump(pc() + imm);
      case Op::bne: return a == b || jump(pc() + imm);
      case Op::blt: return as_signed(a) >= as_signed(b) || jump(pc() + imm);
      case Op::bge: return as_signed(a) < as_signed(b) || jump(pc() + imm);
      case Op::bltu: return a >= b || jump(pc() + imm);
      case Op::bgeu: return a < b || jump(pc() + imm);

      case Op::lb: return load<int8_t>(a + imm, x[i.rd]);
      case Op::lh: return load<int16_t>(a + imm, x[i.rd]);
      case Op::lw: return load<uint32_t>(a + imm, x[i.rd]);
      case Op::lbu: return load<uint8_t>(a + imm, x[i.rd]);
      case Op::lhu: return load<uint16_t>(a + imm, x[i.rd]);
      case Op::sb: return store<uint8_t>(a + imm, b);
      case Op::sh: return store<uint16_t>(a + imm, b);
      case Op::sw: return store<uint32_t>(a + imm, b);
      case Op::fence: return true;

      case Op::addi: return write(a + imm);
      case Op::slti: return write(as_signed(a) < i.imm);
      case Op::sltiu: return write(a < imm);
      case Op::xori: return write(a ^ imm);
      case Op::ori: return write(a | imm);
      case Op::andi: return write(a & imm);
      case Op::slli: return write(a << (imm & 31));
      case Op::srli: return write(a >> (imm & 31));
      case Op::srai: return write(as_signed(a) >> (imm & 31));
      case Op::add: return write(a + b);
      case Op::sub: return write(a - b);
      case Op::sll: return write(a << (b & 31));
      case Op::slt: return write(as_signed(a) < as_signed(b));
      case Op::sltu: return write(a < b);
      case Op::xor_: return write(a ^ b);
      case Op::srl: return write(a >> (b & 31));
      case Op::sra: return write(as_signed(a) >> (b & 31));
      case Op::or_: return write(a | b);
      case Op::and_: return write(a & b);

      case Op::mul: return write(a * b);
      case Op::mulh: return write(int64_t{as_signed(a)} * as_signed(b) >> 32);
      case Op::mulhsu: return write(as_signed(a) * int64_t{b} >> 32);
      case Op::mulhu: return write(uint64_t{a} * b >> 32);
      case Op::div: return write(signed_quotient(as_signed(a), as_signed(b))) && count_division();
      case Op::divu: return write(b == 0 ? ~0U : a / b) && count_division();
      case Op::rem: return write(signed_remainder(as_signed(a), as_signed(b))) && count_division();
      case Op::remu: return write(b == 0 ? a : a % b) && count_division();

      case Op::flw: return load<uint32_t>(a + imm, f[i.rd]);
      case Op::flh: return load<uint16_t>(a + imm, f[i.rd], 0xffff0000);
      case Op::fsw: return store<uint32_t>(a + imm, f[i.rs2]);
      case Op::fsh: return store<uint16_t>(a + imm, f[i.rs2]);
      case Op::fadd_s: return write_single(i, sum_to_odd(single(i.rs1), single(i.rs2)));
      case Op::fsub_s: return write_single(i, sum_to_odd(single(i.rs1), -single(i.rs2)));
      case Op::fmul_s: return write_single(i, single(i.rs1) * single(i.rs2));
      case Op::fmadd_s: return write_single(i, sum_to_odd(single(i.rs1) * single(i.rs2), single(i.rs3())));
      case Op::float_s:
      case Op::float_h: return any_float(i) && (!is_slow(i.float_op()) || count_division());

      case Op::end_of_page: --retired_; return jump(pc());
      case Op::illegal: return illegal();
      default: outcome_.instruction = i; return stop(Reason::tile_instruction, pc());
    }
  }

  /// Of the instruction being executed.
  [[nodiscard]] uint32_t pc() const { return page_address_ + static_cast<uint32_t>(next_ - 1 - page_) * 4; }

  [[nodiscard]] bool fetchable(uint32_t address) const {
    return address - isa::memory_base < size_ && address % 4 == 0;
  }

  void enter(uint32_t address) {
    page_ = memory_.code_page(address - isa::memory_base).instructions.data();
    page_address_ = address - address % CodePage::bytes;
    next_ = page_ + address % CodePage::bytes / 4;
    code_end_ = memory_.code_end();
  }

  bool jump(uint32_t target) {
    const uint32_t offset = target - page_address_;
    const bool same_page = (offset & ~(CodePage::bytes - 4)) == 0;
    if (!same_page && !fetchable(target)) return trap(FaultCause::bad_fetch, target);
    if (retired_ >= budget_) [[unlikely]] {
      const Op op = next_[-1].op;
      if (op == Op::jalr || (target <= pc() && op != Op::end_of_page)) {
        ++retired_;
        return stop(target == pc() && op != Op::jalr ? Reason::stuck : Reason::budget, target);
      }
    }
    if (same_page) {
      next_ = page_ + offset / 4;
    } else {
      enter(target);
    }
    return true;
  }

  bool jump_and_link(uint32_t target, const Instruction& instruction) {
    if (!fetchable(target)) return trap(FaultCause::bad_fetch, target);
    context_.x[instruction.rd] = pc() + 4;
    return jump(target);
  }

  template <typename Value>
  bool load(uint32_t address, uint32_t& target, uint32_t box = 0) {
    const uint32_t offset = address - isa::memory_base;
    if (offset > size_ - sizeof(Value)) return trap(FaultCause::bad_load, address);
    Value value;
    if constexpr (is_watched) {
      if (!watch_->load(address, value)) return trap(FaultCause::unknown_value, address);
    } else {
      std::memcpy(&value, bytes_ + offset, sizeof(Value));
    }
    target = static_cast<uint32_t>(static_cast<int64_t>(value)) | box;
    return true;
  }

  template <typename Value>
  bool store(uint32_t address, uint32_t source) {
    const uint32_t offset = address - isa::memory_base;
    if (offset > size_ - sizeof(Value)) return trap(FaultCause::bad_store, address);
    const auto value = static_cast<Value>(source);
    if constexpr (is_watched) {
      watch_->store(address, value);
    } else {
      std::memcpy(bytes_ + offset, &value, sizeof(Value));
    }
    if (offset >= code_end_) [[likely]] {
      return true;
    }
    // The page being executed may be among those dropped, so start afresh.
    const uint32_t following = pc() + 4;
    memory_.forget_code(offset, sizeof(Value));
    ++retired_;
    return stop(Reason::code_changed, following);
  }

  bool write_single(const Instruction& instruction, double exact) {
    return try_write_single(instruction, context_, exact) || any_float(instruction);
  }

  bool any_float(const Instruction& instruction) { return execute_float(instruction, context_) || illegal(); }

  bool count_division() {
    ++outcome_.divisions;
    return true;
  }

  bool illegal() {
    if (!fetchable(pc())) return trap(FaultCause::bad_fetch, pc());
    uint32_t word = 0;
    std::memcpy(&word, memory_.readable({pc(), pc() + 4}), sizeof(word));
    return trap(FaultCause::illegal_instruction, word);
  }

  bool trap(FaultCause cause, uint32_t value) {
    outcome_.cause = cause;
    outcome_.value = value;
    return stop(Reason::trap, pc());
  }

  bool stop(Reason reason, uint32_t at) {
    context_.pc = at;
    outcome_.reason = reason;
    outcome_.retired = retired_;
    return false;
  }

  Context& context_;
  CodeMemory& memory_;
  Interpreted& outcome_;
  const WatchedMemory* watch_;
  std::byte* bytes_;
  uint32_t size_;
  int64_t budget_;
  int64_t retired_ = 0;
  const Instruction* page_ = nullptr;
  const Instruction* next_ = nullptr;
  uint32_t page_address_ = 0;
  uint32_t code_end_ = 0;
};

}  // namespace

[[gnu::flatten]] Interpreted interpret(Context& context, CodeMemory& memory, int64_t budget) {
  Interpreted outcome{};
  Interpreter<false>(context, memory, budget, outcome).run(false);
  return outcome;
}

[[gnu::flatten]] Interpreted interpret_one(Context& context, CodeMemory& memory, int64_t budget) {
  Interpreted outcome{};
  Interpreter<false>(context, memory, budget, outcome).run(true);
  return outcome;
}

Interpreted interpret_watched(Context& context, CodeMemory& memory, int64_t budget, const WatchedMemory& watch,
                              bool only_one) {
  Interpreted outcome{};
  Interpreter<true>(context, memory, budget, outcome, &watch).run_until_a_finding(only_one);
  return outcome;
}

}  // namespace ipusim::sim
