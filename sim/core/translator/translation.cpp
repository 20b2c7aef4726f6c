// The frame of a translation, its jumps, and the way in and out.

#include "sim/core/translator/translation.hpp"

#include <sys/mman.h>

#include <bit>
#include <cstring>
#include <stdexcept>

#include "sim/core/architecture/floating_point.hpp"
#include "sim/core/translator/stretch.hpp"
#include "spec/isa/extension.hpp"

namespace ipusim::sim {
namespace translator {
namespace {

using namespace x86;

constexpr std::array callee_saved = {rbx, rbp, r12, r13, r14, r15};

/// Its code is a function of (Context*, tile memory, Progress*, entries), by the System V convention.
class Translator {
 public:
  Translator(asmjit::CodeHolder& holder, const Listing& listing)
      : out_(holder, listing), listing_(listing), labels_(listing.lines.size()) {
    for (size_t line = 0; line < labels_.size(); ++line) {
      if (listing.lines[line].is_target) labels_[line] = out_.newLabel();
    }
  }

  /// For each line, its code's offset and Entry::uncounted.
  std::vector<std::pair<size_t, int32_t>> run() {
    enter();
    const size_t exit = out_.offset();
    leave();
    std::vector<std::pair<size_t, int32_t>> entries(labels_.size(), {exit, 0});
    for (size_t line = 0, plain_until = 0; line < entries.size(); ++line) {
      const Listing::Line& here = listing_.lines[line];
      if (here.instruction == nullptr) continue;
      out_.pc = listing_.address_of(line);
      if (here.is_target) {
        out_.count(0);
        if (here.heads_loop) out_.align(asmjit::AlignMode::kCode, 32);
        out_.bind(labels_[line]);
      }
      entries[line] = {out_.offset(), out_.uncounted};
      // The later lines of a stretch have no entries, and the interpreter takes a jump into it to its end.
      int32_t lines = 0;
      if (line >= plain_until) {
        const Stretch stretch(listing_, line);
        plain_until = line + stretch.lines();
        if (stretch.emit(out_)) lines = static_cast<int32_t>(stretch.lines());
      }
      const bool goes_on = lines != 0 || translate(line, *here.instruction);
      lines = std::max(lines, 1);
      out_.uncounted = goes_on ? out_.uncounted + lines : 0;
      out_.pc += 4 * lines;
      line += lines - 1;
      if (goes_on && !listing_.has(out_.pc)) stop();
    }
    out_.finish_out_of_line();
    return entries;
  }

 private:
  static Mem progress(size_t offset, uint32_t bytes) { return ptr(rdx, static_cast<int32_t>(offset), bytes); }

  void enter() {
    for (const Gp& saved : callee_saved) out_.push(saved);
    out_.push(rdx);
    out_.push(rcx);
    out_.push(rax);
    if (listing_.uses_floats) swap_mxcsr();
    out_.mov(r14, progress(offsetof(Translation::Progress, left), 8));
    out_.lea(rbp, ptr(rdi, Emitter::context_bias));
    out_.lea(r15, ptr(rsi, -static_cast<int32_t>(isa::memory_base)));
    out_.load_guest();
    out_.mov(eax, Emitter::field(offsetof(Context, pc)));
    find_entry(out_.exit);
    jump_to_entry();
  }

  void leave() {
    out_.bind(out_.exit);
    out_.mov(Emitter::field(offsetof(Context, pc)), eax);
    out_.store_guest();
    out_.mov(rdx, qword_ptr(rsp, Emitter::progress_slot));
    out_.mov(progress(offsetof(Translation::Progress, left), 8), r14);
    if (listing_.uses_floats) swap_mxcsr();
    out_.add(rsp, Emitter::frame_bytes);
    for (size_t i = callee_saved.size(); i-- > 0;) out_.pop(callee_saved[i]);
    out_.ret();
  }

  void swap_mxcsr() {
    const Mem other = progress(offsetof(Translation::Progress, mxcsr), 4);
    out_.stmxcsr(dword_ptr(rsp, Emitter::spare_slot));
    out_.ldmxcsr(other);
    out_.mov(eax, dword_ptr(rsp, Emitter::spare_slot));
    out_.mov(other, eax);
  }

  /// From the pc in eax, which it keeps, to the line's number in rcx.
  void find_entry(const Label& otherwise) {
    out_.lea(ecx, ptr(rax, -static_cast<int32_t>(listing_.first_address)));
    out_.ror(ecx, 2);
    out_.cmp(ecx, listing_.lines.size());
    out_.jae(otherwise);
  }

  void jump_to_entry() {
    static_assert(sizeof(Translation::Entry) == 1 << 4);
    out_.shl(ecx, 4);
    out_.add(rcx, qword_ptr(rsp, Emitter::entries_slot));
    out_.add(r14, qword_ptr(rcx, offsetof(Translation::Entry, uncounted)));
    out_.jmp(qword_ptr(rcx, offsetof(Translation::Entry, code)));
  }

  /// Always false: nothing follows.
  bool stop() {
    out_.count(0);
    out_.mov(eax, out_.pc);
    out_.jmp(out_.exit);
    return false;
  }

  /// Only the interpreter ends a budget, so that it ends at the same instruction with a translation and without.
  void count_within_budget(int32_t instructions) {
    out_.count(instructions);
    out_.jl(out_.give_up());
  }

  /// Whether the next instruction may follow.
  bool translate(size_t line, const Instruction& i) {
    switch (i.op) {
      case Op::beq: return branch(i, CondCode::kE);
      case Op::bne: return branch(i, CondCode::kNE);
      case Op::blt: return branch(i, CondCode::kL);
      case Op::bge: return branch(i, CondCode::kGE);
      case Op::bltu: return branch(i, CondCode::kB);
      case Op::bgeu: return branch(i, CondCode::kAE);
      case Op::jal: return jump(i);
      case Op::jalr: return jump_by_register(i);
      default:
        if (i.op >= Op::fence_i) {
          out_.mov(rax, qword_ptr(rsp, Emitter::progress_slot));
          out_.mov(rcx, std::bit_cast<uint64_t>(i));
          out_.mov(qword_ptr(rax, offsetof(Translation::Progress, tile_instruction)), rcx);
          return stop();
        }
        if (listing_.starts_call(line) && call(i, *listing_.lines[line + 1].instruction)) return false;
        return emit_integer(out_, i) || emit_float(out_, i) || stop();
    }
  }

  void count_jump(const Instruction& i) { i.imm <= 0 ? count_within_budget(1) : out_.count(1); }

  bool branch(const Instruction& i, CondCode condition) {
    const uint32_t target = out_.pc + i.word();
    count_jump(i);
    if (i.rs2 == 0) {
      out_.emit(Inst::kIdCmp, out_.x(i.rs1), Imm(0));
    } else {
      out_.emit(Inst::kIdCmp, out_.read_x(i.rs1, eax), out_.x(i.rs2));
    }
    out_.j(condition, listing_.has(target) ? labels_[listing_.line_at(target)] : out_.give_up());
    return true;
  }

  bool jump(const Instruction& i) {
    const uint32_t target = out_.pc + i.word();
    if (!listing_.has(target)) return stop();
    count_jump(i);
    out_.write_x(i.rd, Imm(out_.pc + 4));
    out_.jmp(labels_[listing_.line_at(target)]);
    return false;
  }

  bool jump_by_register(const Instruction& i) {
    count_within_budget(1);
    out_.lea(eax, ptr(out_.read_x(i.rs1, eax).r64(), i.imm));
    // That also refuses an odd address, whose lowest bit the interpreter clears.
    find_entry(out_.give_up());
    out_.write_x(i.rd, Imm(out_.pc + 4));
    jump_to_entry();
    return false;
  }

  /// An auipc and its jalr as one direct jump, if the target is translated.
  bool call(const Instruction& upper, const Instruction& lower) {
    const uint32_t target = out_.pc + upper.word() + lower.word();
    if (!listing_.has(target)) return false;
    count_within_budget(2);
    if (upper.rd != lower.rd) out_.write_x(upper.rd, Imm(static_cast<int32_t>(out_.pc + upper.word())));
    out_.write_x(lower.rd, Imm(out_.pc + 8));
    out_.jmp(labels_[listing_.line_at(target)]);
    return true;
  }

  Emitter out_;
  const Listing& listing_;
  /// By line, for those that are targets.
  std::vector<Label> labels_;
};

/// The assembler carries on after an instruction that it cannot encode, which would be a silent miscompilation.
struct Throwing : asmjit::ErrorHandler {
  void handleError(asmjit::Error /*code*/, const char* message, asmjit::BaseEmitter* /*origin*/) override {
    throw std::logic_error(message);
  }
};

/// By MXCSR's flags: invalid, subnormal operand, division by zero, overflow, underflow and inexact.
constexpr auto guest_flags = [] {
  constexpr std::array<uint32_t, 6> each = {fflag::invalid, 0, fflag::divide_by_zero, fflag::overflow, fflag::underflow,
                                            fflag::inexact};
  std::array<uint8_t, 1 << each.size()> table{};
  for (size_t flags = 0; flags < table.size(); ++flags) {
    for (size_t bit = 0; bit < each.size(); ++bit) table[flags] |= (flags >> bit & 1) * each[bit];
  }
  return table;
}();

/// By Rounding, with every exception masked.
constexpr std::array<uint32_t, 4> host_controls = {0x1f80, 0x7f80, 0x3f80, 0x5f80};

}  // namespace
}  // namespace translator

bool Translation::is_possible() {
  const auto& features = asmjit::CpuInfo::host().features().x86();
  return asmjit::Arch::kHost == asmjit::Arch::kX64 && features.hasAVX2() && features.hasFMA() && features.hasF16C() &&
         features.hasBMI2();
}

std::shared_ptr<const Translation> Translation::of(std::span<const std::shared_ptr<const CodePage>> pages,
                                                   uint32_t memory_bytes) {
  const translator::Listing listing(pages, memory_bytes);
  translator::Throwing handler;
  asmjit::CodeHolder holder;
  holder.init(asmjit::Environment::host());
  holder.setErrorHandler(&handler);
  const auto entries = translator::Translator(holder, listing).run();

  auto result = std::make_shared<Translation>();
  // The code is one section, with only relative jumps. It is never writable and executable at once.
  const asmjit::CodeBuffer& buffer = holder.textSection()->buffer();
  result->code_ = Mapping(buffer.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
  if (!result->code_) return nullptr;
  std::byte* code = result->code_.bytes().data();
  std::memcpy(code, buffer.data(), buffer.size());
  if (::mprotect(code, buffer.size(), PROT_READ | PROT_EXEC) != 0) return nullptr;
  for (const auto& [offset, uncounted] : entries) result->entries_.push_back({code + offset, uncounted});
  result->uses_floats_ = listing.uses_floats;
  return result;
}

// UBSan would look for a signature in front of the code.
__attribute__((no_sanitize("undefined"))) bool Translation::run(Context& context, std::byte* memory,
                                                                Progress& progress) const {
  const auto enter = reinterpret_cast<void (*)(Context*, std::byte*, Progress*, const Entry*)>(code_.bytes().data());
  if (uses_floats_) {
    if (context.frm >= translator::host_controls.size()) return false;
    progress.mxcsr = translator::host_controls[context.frm];
  }
  enter(&context, memory, &progress, entries_.data());
  if (uses_floats_) context.fflags |= translator::guest_flags[progress.mxcsr % translator::guest_flags.size()];
  return true;
}

}  // namespace ipusim::sim
