#pragma once

#include <asmjit/x86.h>

#include <functional>

#include "sim/core/architecture/context.hpp"
#include "sim/core/translator/listing.hpp"

namespace ipusim::sim::translator {

namespace x86 = asmjit::x86;
using asmjit::Imm, asmjit::Label, asmjit::Operand;

/// An assembler that knows where the guest's state is, and which instruction it is translating.
///
/// rbp points into the Context, r15 is tile address 0, and r14 is what is left of the budget. rax, rcx and xmm0 to xmm2
/// are scratch within one instruction. The other registers hold the guest's busiest, with their upper halves zero.
class Emitter : public x86::Assembler {
 public:
  /// The stack: a word of scratch, the address of the entries, and that of the Translation::Progress.
  enum Slot : int32_t { spare_slot = 0, entries_slot = 8, progress_slot = 16, frame_bytes = 24 };
  /// rbp is so far into the Context, which brings nearly all of it within a byte's reach.
  static constexpr int32_t context_bias = offsetof(Context, x) + 128;

  Emitter(asmjit::CodeHolder& holder, const Listing& guest);

  static x86::Mem field(size_t offset) { return x86::dword_ptr(x86::rbp, static_cast<int32_t>(offset) - context_bias); }

  /// A host register, or else the place in the Context.
  [[nodiscard]] const Operand& x(uint8_t number) const { return x_[number]; }
  [[nodiscard]] const Operand& f(uint8_t number) const { return f_[number]; }

  /// Its host register, or else `scratch`, loaded with it.
  x86::Gp read_x(uint8_t number, const x86::Gp& scratch);
  x86::Xmm read_f(uint8_t number, const x86::Xmm& scratch);
  /// Its host register, or else eax: where to put a result before `write_x`.
  [[nodiscard]] x86::Gp result_x(uint8_t number) const {
    return x(number).isReg() ? x(number).as<x86::Gp>() : x86::eax;
  }
  void write_x(uint8_t number, const Operand& value);
  void write_f(uint8_t number, const x86::Xmm& value);

  /// Between the host's registers and the Context.
  void load_guest();
  void store_guest();

  /// Gives the host register of `from` to `to`, which has none. No code may jump until `take_back_registers`.
  void lend_register(uint8_t from, uint8_t to);
  void take_back_registers();

  /// The host address of a load or store, which gives up unless it is within memory, and for a store beyond the code.
  /// It may use rax and rcx, and leaves rax free.
  x86::Mem access(const Instruction& instruction, uint32_t bytes, bool stores);
  /// Uses rax.
  void count_division();

  /// Jumping here leaves the present instruction to the interpreter. It must have changed nothing yet.
  Label give_up();
  /// Brings r14 up to date, with so many instructions from the present one on counted as done. Sets the host's flags.
  void count(int32_t ahead);
  /// Emits rarely run code after all the rest.
  Label out_of_line(std::function<void()> body);
  void finish_out_of_line();

  const Listing& listing;
  /// Returns to the host, with the pc in eax.
  Label exit;
  uint32_t pc = 0;
  /// How many instructions before the present one r14 has yet to count. Negative if it is ahead.
  int32_t uncounted = 0;

 private:
  std::array<Operand, discard_register + 1> x_, usual_x_;
  std::array<Operand, 32> f_;
  std::vector<std::pair<Label, std::function<void()>>> out_of_line_;
};

/// Each is false, with nothing emitted, for an instruction that it does not translate.
bool emit_integer(Emitter& out, const Instruction& instruction);
bool emit_float(Emitter& out, const Instruction& instruction);

}  // namespace ipusim::sim::translator
