#include "sim/core/architecture/disassembler.hpp"

#include <fmt/core.h>

#include <array>

#include "sim/core/architecture/instruction.hpp"

namespace ipusim::sim {
namespace {

using Result = Disassembly::Result;

// In the order of Op and of FloatOp. In the latter, # is the format's letter, and @ the other's.
constexpr std::array names = {
    // clang-format off
    "illegal", "",
    "lui", "auipc", "jal", "jalr", "beq", "bne", "blt", "bge", "bltu", "bgeu", "lb", "lh", "lw", "lbu", "lhu", "sb",
    "sh", "sw", "addi", "slti", "sltiu", "xori", "ori", "andi", "slli", "srli", "srai", "add", "sub", "sll", "slt",
    "sltu", "xor", "srl", "sra", "or", "and", "fence", "mul", "mulh", "mulhsu", "mulhu", "div", "divu", "rem", "remu",
    "flw", "fsw", "flh", "fsh", "", "", "", "", "", "",
    "fence.i", "ecall", "ebreak", "wfi", "mret", "", "start", "join", "exit", "sync", "exchange", "skip", "abort",
    "steady", "vector", "matrix",
    // clang-format on
};
static_assert(names.size() == static_cast<size_t>(Op::matrix) + 1);

/// The operands are a letter each: f or x for a register, in the order rd, rs1, rs2, rs3.
struct FloatForm {
  std::string_view name;
  std::string_view operands;
};

constexpr auto float_forms = std::to_array<FloatForm>({
    // clang-format off
    {"fadd.#", "fff"}, {"fsub.#", "fff"}, {"fmul.#", "fff"}, {"fdiv.#", "fff"}, {"fsqrt.#", "ff"}, {"fmadd.#", "ffff"},
    {"fmsub.#", "ffff"}, {"fnmsub.#", "ffff"}, {"fnmadd.#", "ffff"}, {"fcvt.w.#", "xf"}, {"fcvt.wu.#", "xf"},
    {"fcvt.#.w", "fx"}, {"fcvt.#.wu", "fx"}, {"fcvt.#.@", "ff"}, {"fsgnj.#", "fff"}, {"fsgnjn.#", "fff"},
    {"fsgnjx.#", "fff"}, {"fmin.#", "fff"}, {"fmax.#", "fff"}, {"feq.#", "xff"}, {"flt.#", "xff"}, {"fle.#", "xff"},
    {"fclass.#", "xf"}, {"fmv.x.#", "xf"}, {"fmv.#.x", "fx"},
    // clang-format on
});
static_assert(float_forms.size() == static_cast<size_t>(FloatOp::move_from_int) + 1);

Disassembly disassemble_float(const Instruction& i, uint32_t rd) {
  const FloatForm& form = float_forms.at(static_cast<size_t>(i.float_op()));
  const bool half = i.op == Op::float_h;
  const char single = i.float_op() >= FloatOp::move_to_int ? 'w' : 's';
  std::string text(form.name);
  for (char& letter : text) {
    if (letter == '#' || letter == '@') letter = half == (letter == '#') ? 'h' : single;
  }
  const std::array<uint32_t, 4> numbers = {rd, i.rs1, i.rs2, i.rs3()};
  for (size_t k = 0; k < form.operands.size(); ++k)
    text += fmt::format("{} {}{}", k > 0 ? "," : "", form.operands[k], numbers[k]);
  return {text, form.operands[0] == 'f' ? Result::real : Result::integer};
}

Disassembly disassemble_csr(const Instruction& i, uint32_t rd) {
  const bool immediate = (i.funct3() & 4) != 0;
  return {fmt::format("csrr{}{} x{}, {:#x}, {}{}", " wsc"[i.funct3() & 3], immediate ? "i" : "", rd, i.word() >> 20,
                      immediate ? "" : "x", i.rs1),
          Result::integer};
}

}  // namespace

Disassembly disassemble(uint32_t word, uint32_t pc) {
  const Instruction i = decode(word);
  const uint32_t rd = i.rd % discard_register;
  const char* name = names.at(static_cast<size_t>(i.op));
  const auto among = [&](Op first, Op last) { return i.op >= first && i.op <= last; };
  const auto integer = [](std::string text) { return Disassembly{std::move(text), Result::integer}; };
  if (among(Op::lui, Op::auipc)) return integer(fmt::format("{} x{}, {:#x}", name, rd, i.word() >> 12));
  if (i.op == Op::jal) return integer(fmt::format("jal x{}, {:#x}", rd, pc + i.word()));
  if (i.op == Op::jalr || among(Op::lb, Op::lhu))
    return integer(fmt::format("{} x{}, {}(x{})", name, rd, i.imm, i.rs1));
  if (among(Op::beq, Op::bgeu)) return {fmt::format("{} x{}, x{}, {:#x}", name, i.rs1, i.rs2, pc + i.word())};
  if (among(Op::sb, Op::sw)) return {fmt::format("{} x{}, {}(x{})", name, i.rs2, i.imm, i.rs1)};
  if (among(Op::addi, Op::srai))
    return integer(fmt::format("{} x{}, x{}, {}", name, rd, i.rs1, i.op >= Op::slli ? i.imm & 31 : i.imm));
  if (among(Op::add, Op::and_) || among(Op::mul, Op::remu))
    return integer(fmt::format("{} x{}, x{}, x{}", name, rd, i.rs1, i.rs2));
  if (i.op == Op::flw || i.op == Op::flh) return {fmt::format("{} f{}, {}(x{})", name, rd, i.imm, i.rs1), Result::real};
  if (i.op == Op::fsw || i.op == Op::fsh) return {fmt::format("{} f{}, {}(x{})", name, i.rs2, i.imm, i.rs1)};
  if (among(Op::fadd_s, Op::float_h)) return disassemble_float(i, rd);
  if (i.op == Op::csr) return disassemble_csr(i, rd);
  if (i.op < Op::start || i.op == Op::join || i.op == Op::exit || i.op == Op::steady) return {name};
  const std::string zone = among(Op::sync, Op::exchange) ? std::array{".chip", ".system", ".host"}.at(i.funct2()) : "";
  return {i.op == Op::sync ? name + zone : fmt::format("{}{} x{}, x{}, x{}", name, zone, i.rs1, i.rs2, i.rs3())};
}

}  // namespace ipusim::sim
