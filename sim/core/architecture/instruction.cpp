#include "sim/core/architecture/instruction.hpp"

#include <array>
#include <optional>

#include "spec/isa/extension.hpp"

namespace ipusim::sim {
namespace {

/// Where the immediate is. `raw` has none. Only float loads and stores have an `f` register with an immediate.
enum class InstructionFormat { raw, i, i_float, s, b, u, j };

struct Encoding {
  Op op;
  uint32_t mask;
  uint32_t match;
  InstructionFormat format;
};

constexpr Encoding by_opcode(Op op, uint32_t opcode, InstructionFormat format) { return {op, 0x7f, opcode, format}; }
constexpr Encoding by_funct3(Op op, uint32_t opcode, uint32_t funct3, InstructionFormat format) {
  return {op, 0x707f, opcode | funct3 << 12, format};
}
constexpr Encoding by_funct7(Op op, uint32_t opcode, uint32_t funct3, uint32_t funct7) {
  return {op, 0xfe00707f, opcode | funct3 << 12 | funct7 << 25, InstructionFormat::i};
}
template <typename Function>
constexpr Encoding custom(Op op, uint32_t opcode, Function function, isa::Zone zone = {}) {
  return {op, 0x06007fff, opcode | static_cast<uint32_t>(function) << 12 | static_cast<uint32_t>(zone) << 25,
          InstructionFormat::raw};
}

using enum InstructionFormat;
using isa::Control, isa::control_opcode, isa::Zone;

constexpr auto encodings = std::to_array<Encoding>({
    {Op::steady, ~0U, isa::steady_hint, raw},
    // clang-format off
    by_opcode(Op::lui, 0x37, u),        by_opcode(Op::auipc, 0x17, u),
    by_opcode(Op::jal, 0x6f, j),        by_funct3(Op::jalr, 0x67, 0, i),
    by_funct3(Op::beq, 0x63, 0, b),     by_funct3(Op::bne, 0x63, 1, b),     by_funct3(Op::blt, 0x63, 4, b),
    by_funct3(Op::bge, 0x63, 5, b),     by_funct3(Op::bltu, 0x63, 6, b),    by_funct3(Op::bgeu, 0x63, 7, b),
    by_funct3(Op::lb, 0x03, 0, i),      by_funct3(Op::lh, 0x03, 1, i),      by_funct3(Op::lw, 0x03, 2, i),
    by_funct3(Op::lbu, 0x03, 4, i),     by_funct3(Op::lhu, 0x03, 5, i),
    by_funct3(Op::sb, 0x23, 0, s),      by_funct3(Op::sh, 0x23, 1, s),      by_funct3(Op::sw, 0x23, 2, s),
    by_funct3(Op::addi, 0x13, 0, i),    by_funct3(Op::slti, 0x13, 2, i),    by_funct3(Op::sltiu, 0x13, 3, i),
    by_funct3(Op::xori, 0x13, 4, i),    by_funct3(Op::ori, 0x13, 6, i),     by_funct3(Op::andi, 0x13, 7, i),
    by_funct7(Op::slli, 0x13, 1, 0),    by_funct7(Op::srli, 0x13, 5, 0),    by_funct7(Op::srai, 0x13, 5, 0x20),
    by_funct7(Op::add, 0x33, 0, 0),     by_funct7(Op::sub, 0x33, 0, 0x20),  by_funct7(Op::sll, 0x33, 1, 0),
    by_funct7(Op::slt, 0x33, 2, 0),     by_funct7(Op::sltu, 0x33, 3, 0),    by_funct7(Op::xor_, 0x33, 4, 0),
    by_funct7(Op::srl, 0x33, 5, 0),     by_funct7(Op::sra, 0x33, 5, 0x20),  by_funct7(Op::or_, 0x33, 6, 0),
    by_funct7(Op::and_, 0x33, 7, 0),
    by_funct7(Op::mul, 0x33, 0, 1),     by_funct7(Op::mulh, 0x33, 1, 1),    by_funct7(Op::mulhsu, 0x33, 2, 1),
    by_funct7(Op::mulhu, 0x33, 3, 1),   by_funct7(Op::div, 0x33, 4, 1),     by_funct7(Op::divu, 0x33, 5, 1),
    by_funct7(Op::rem, 0x33, 6, 1),     by_funct7(Op::remu, 0x33, 7, 1),
    by_funct3(Op::fence, 0x0f, 0, raw), by_funct3(Op::fence_i, 0x0f, 1, raw),
    by_funct3(Op::flh, 0x07, 1, i_float), by_funct3(Op::flw, 0x07, 2, i_float),
    by_funct3(Op::fsh, 0x27, 1, s),     by_funct3(Op::fsw, 0x27, 2, s),
    {Op::ecall, ~0U, 0x00000073, raw},  {Op::ebreak, ~0U, 0x00100073, raw},
    {Op::wfi, ~0U, 0x10500073, raw},    {Op::mret, ~0U, 0x30200073, raw},
    {Op::csr, 0x107f, 0x1073, raw},     {Op::csr, 0x207f, 0x2073, raw},
    // clang-format on
    custom(Op::start, control_opcode, Control::start),
    custom(Op::join, control_opcode, Control::join),
    custom(Op::exit, control_opcode, Control::exit),
    custom(Op::sync, control_opcode, Control::sync, Zone::chip),
    custom(Op::sync, control_opcode, Control::sync, Zone::system),
    custom(Op::sync, control_opcode, Control::sync, Zone::host),
    custom(Op::exchange, control_opcode, Control::exchange, Zone::chip),
    custom(Op::exchange, control_opcode, Control::exchange, Zone::system),
    custom(Op::skip, control_opcode, Control::skip),
    custom(Op::abort, control_opcode, Control::abort),
    custom(Op::vector, isa::unit_opcode, isa::Unit::vector),
    custom(Op::matrix, isa::unit_opcode, isa::Unit::matrix),
});

/// A row of the OP-FP major opcode. Without `funct3`, that field is a rounding mode.
struct FloatEncoding {
  FloatOp op;
  uint32_t funct5;
  std::optional<uint32_t> funct3;
  std::optional<uint32_t> rs2;
  bool integer_result = false;
};

constexpr auto float_encodings = std::to_array<FloatEncoding>({
    {FloatOp::add, 0x00},
    {FloatOp::sub, 0x01},
    {FloatOp::mul, 0x02},
    {FloatOp::div, 0x03},
    {FloatOp::sqrt, 0x0b, {}, 0},
    {FloatOp::sgnj, 0x04, 0},
    {FloatOp::sgnjn, 0x04, 1},
    {FloatOp::sgnjx, 0x04, 2},
    {FloatOp::min, 0x05, 0},
    {FloatOp::max, 0x05, 1},
    {FloatOp::from_other_format, 0x08},
    {FloatOp::le, 0x14, 0, {}, true},
    {FloatOp::lt, 0x14, 1, {}, true},
    {FloatOp::eq, 0x14, 2, {}, true},
    {FloatOp::to_int, 0x18, {}, 0, true},
    {FloatOp::to_uint, 0x18, {}, 1, true},
    {FloatOp::from_int, 0x1a, {}, 0},
    {FloatOp::from_uint, 0x1a, {}, 1},
    {FloatOp::move_to_int, 0x1c, 0, 0, true},
    {FloatOp::classify, 0x1c, 1, 0, true},
    {FloatOp::move_from_int, 0x1e, 0, 0},
});

int32_t immediate(uint32_t word, InstructionFormat format) {
  const auto top = [&](int shift) { return static_cast<uint32_t>(static_cast<int32_t>(word) >> shift); };
  switch (format) {
    case i:
    case i_float: word = top(20); break;
    case s: word = (top(20) & ~0x1fU) | (word >> 7 & 0x1f); break;
    case b: word = (top(19) & ~0xfffU) | (word << 4 & 0x800) | (word >> 20 & 0x7e0) | (word >> 7 & 0x1e); break;
    case u: word &= ~0xfffU; break;
    case j: word = (top(11) & ~0xfffffU) | (word & 0xff000) | (word >> 9 & 0x800) | (word >> 20 & 0x7fe); break;
    case raw: break;
  }
  return static_cast<int32_t>(word);
}

/// The commonest operations have a case of their own in the interpreter.
Op single_op(FloatOp op) {
  switch (op) {
    case FloatOp::add: return Op::fadd_s;
    case FloatOp::sub: return Op::fsub_s;
    case FloatOp::mul: return Op::fmul_s;
    case FloatOp::madd: return Op::fmadd_s;
    default: return Op::float_s;
  }
}

Instruction decode_float(Instruction fields) {
  constexpr uint32_t single = 0;
  constexpr uint32_t half = 2;
  const uint32_t opcode = fields.word() & 0x7f;
  const uint32_t format = fields.funct2();
  if (format != single && format != half) return fields;
  const auto as = [&](FloatOp op, bool integer_result) {
    fields.op = format == half ? Op::float_h : single_op(op);
    fields.imm = static_cast<int32_t>((fields.word() & ~0x7fU) | static_cast<uint32_t>(op));
    if (integer_result && fields.rd == 0) fields.rd = discard_register;
    return fields;
  };
  if ((opcode & 0x73) == 0x43) {
    return as(std::array{FloatOp::madd, FloatOp::msub, FloatOp::nmsub, FloatOp::nmadd}[opcode >> 2 & 3], false);
  }
  if (opcode != 0x53) return fields;
  for (const FloatEncoding& row : float_encodings) {
    const uint32_t rs2 = row.op == FloatOp::from_other_format ? half - format : row.rs2.value_or(fields.rs2);
    if (row.funct5 == fields.rs3() && row.funct3.value_or(fields.funct3()) == fields.funct3() && rs2 == fields.rs2) {
      return as(row.op, row.integer_result);
    }
  }
  return fields;
}

}  // namespace

Instruction decode(uint32_t word) {
  const auto field = [&](int shift) { return static_cast<uint8_t>(word >> shift & 0x1f); };
  Instruction result{Op::illegal, field(7), field(15), field(20), static_cast<int32_t>(word)};
  for (const Encoding& row : encodings) {
    if ((word & row.mask) != row.match) continue;
    result.op = row.op;
    result.imm = immediate(word, row.format);
    if (result.rd == 0 && row.format != i_float) result.rd = discard_register;
    return result;
  }
  return decode_float(result);
}

}  // namespace ipusim::sim
