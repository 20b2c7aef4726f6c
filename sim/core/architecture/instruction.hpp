#pragma once

#include <cstdint>

namespace ipusim::sim {

enum class Op : uint8_t {
  // clang-format off
  illegal, end_of_page,
  lui, auipc, jal, jalr, beq, bne, blt, bge, bltu, bgeu, lb, lh, lw, lbu, lhu, sb, sh, sw,
  addi, slti, sltiu, xori, ori, andi, slli, srli, srai, add, sub, sll, slt, sltu, xor_, srl, sra, or_, and_, fence,
  mul, mulh, mulhsu, mulhu, div, divu, rem, remu,
  flw, fsw, flh, fsh, fadd_s, fsub_s, fmul_s, fmadd_s,
  /// Every other floating-point instruction, in either format: `FloatOp` says which.
  float_s, float_h,
  // These reach beyond one context, and the interpreter leaves them to the tile.
  fence_i, ecall, ebreak, wfi, mret, csr, start, join, exit, sync, exchange, skip, abort, steady, vector, matrix,
  // clang-format on
};

enum class FloatOp : uint8_t {
  // clang-format off
  add, sub, mul, div, sqrt, madd, msub, nmsub, nmadd, to_int, to_uint, from_int, from_uint, from_other_format,
  sgnj, sgnjn, sgnjx, min, max, eq, lt, le, classify, move_to_int, move_from_int,
  // clang-format on
};

/// Writes to x0 are decoded as writes to this register, which nothing reads.
constexpr uint8_t discard_register = 32;

/// A decoded instruction. It does not depend on its address.
struct Instruction {
  Op op;
  uint8_t rd;
  uint8_t rs1;
  uint8_t rs2;
  /// The immediate. An instruction without one keeps its encoding here, with any FloatOp in place of the opcode.
  int32_t imm;

  [[nodiscard]] uint32_t word() const { return static_cast<uint32_t>(imm); }
  [[nodiscard]] FloatOp float_op() const { return static_cast<FloatOp>(word() & 0x7f); }
  [[nodiscard]] uint32_t funct3() const { return word() >> 12 & 7; }
  [[nodiscard]] uint32_t funct2() const { return word() >> 25 & 3; }
  [[nodiscard]] uint32_t rs3() const { return word() >> 27; }
};

Instruction decode(uint32_t word);

}  // namespace ipusim::sim
