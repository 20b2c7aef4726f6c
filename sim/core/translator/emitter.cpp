#include "sim/core/translator/emitter.hpp"

#include "sim/core/translator/translation.hpp"
#include "spec/isa/extension.hpp"

namespace ipusim::sim::translator {
namespace {

using namespace x86;

constexpr std::array<Gpd, 10> for_integers = {ebx, esi, edi, r8d, r9d, r10d, r11d, r12d, r13d, edx};
constexpr uint32_t first_for_floats = 3, host_floats = 16;

Mem home_of_x(size_t number) { return Emitter::field(offsetof(Context, x) + 4 * number); }
Mem home_of_f(size_t number) { return Emitter::field(offsetof(Context, f) + 4 * number); }

}  // namespace

Emitter::Emitter(asmjit::CodeHolder& holder, const Listing& guest)
    : Assembler(&holder), listing(guest), exit(newLabel()) {
  for (size_t number = 0; number < x_.size(); ++number) x_[number] = home_of_x(number);
  for (size_t number = 0; number < f_.size(); ++number) f_[number] = home_of_f(number);
  for (size_t i = 0; i < std::min(listing.integers.size(), for_integers.size()); ++i) {
    x_[listing.integers[i]] = for_integers[i];
  }
  usual_x_ = x_;
  for (uint32_t i = 0; i < listing.floats.size() && first_for_floats + i < host_floats; ++i) {
    f_[listing.floats[i]] = xmm(first_for_floats + i);
  }
}

Gp Emitter::read_x(uint8_t number, const Gp& scratch) {
  if (x(number).isReg()) return x(number).as<Gp>();
  mov(scratch, home_of_x(number));
  return scratch;
}

Xmm Emitter::read_f(uint8_t number, const Xmm& scratch) {
  if (f(number).isReg()) return f(number).as<Xmm>();
  vmovss(scratch, home_of_f(number));
  return scratch;
}

void Emitter::write_x(uint8_t number, const Operand& value) {
  if (number != discard_register && x(number) != value) emit(Inst::kIdMov, x(number), value);
}

void Emitter::write_f(uint8_t number, const Xmm& value) {
  if (f(number) != value) emit(f(number).isReg() ? Inst::kIdVmovaps : Inst::kIdVmovss, f(number), value);
}

void Emitter::load_guest() {
  for (size_t number = 0; number < f_.size(); ++number) {
    if (x_[number].isReg()) mov(x_[number].as<Gp>(), home_of_x(number));
    if (f_[number].isReg()) vmovss(f_[number].as<Xmm>(), home_of_f(number));
  }
}

void Emitter::store_guest() {
  for (size_t number = 0; number < f_.size(); ++number) {
    if (x_[number].isReg()) mov(home_of_x(number), x_[number].as<Gp>());
    if (f_[number].isReg()) vmovss(home_of_f(number), f_[number].as<Xmm>());
  }
}

void Emitter::lend_register(uint8_t from, uint8_t to) {
  const Gp host = x_[from].as<Gp>();
  mov(home_of_x(from), host);
  mov(host, home_of_x(to));
  x_[from] = home_of_x(from);
  x_[to] = host;
}

void Emitter::take_back_registers() {
  for (size_t number = 0; number < x_.size(); ++number) {
    if (x_[number] != usual_x_[number] && x_[number].isReg()) mov(home_of_x(number), x_[number].as<Gp>());
  }
  for (size_t number = 0; number < x_.size(); ++number) {
    if (x_[number] != usual_x_[number] && usual_x_[number].isReg()) mov(usual_x_[number].as<Gp>(), home_of_x(number));
  }
  x_ = usual_x_;
}

Mem Emitter::access(const Instruction& instruction, uint32_t bytes, bool stores) {
  const int32_t first = static_cast<int32_t>(isa::memory_base + (stores ? listing.code_end : 0));
  const int32_t last = static_cast<int32_t>(isa::memory_base + listing.memory_bytes - bytes);
  const Gp base = read_x(instruction.rs1, ecx).r64();
  if (last < first) {
    jmp(give_up());
  } else {
    lea(eax, ptr(base, instruction.imm - first));
    cmp(eax, last - first);
    ja(give_up());
  }
  // A sum that wraps is never within memory, so the access need not wait for the check's.
  return ptr(r15, base, 0, instruction.imm, bytes);
}

void Emitter::count_division() {
  mov(rax, qword_ptr(rsp, progress_slot));
  inc(qword_ptr(rax, offsetof(Translation::Progress, divisions)));
}

Label Emitter::give_up() {
  return out_of_line([this, at = pc, behind = uncounted] {
    if (behind != 0) sub(r14, behind);
    mov(eax, at);
    jmp(exit);
  });
}

void Emitter::count(int32_t ahead) {
  if (uncounted + ahead != 0) sub(r14, uncounted + ahead);
  uncounted = -ahead;
}

Label Emitter::out_of_line(std::function<void()> body) {
  return out_of_line_.emplace_back(newLabel(), std::move(body)).first;
}

void Emitter::finish_out_of_line() {
  for (const auto& [label, body] : out_of_line_) {
    bind(label);
    body();
  }
}

}  // namespace ipusim::sim::translator
