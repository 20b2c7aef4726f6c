#pragma once

// The formats of RISC-V's base instructions, for host code that makes up a program. Firmware does not include this.

#include <array>
#include <cstdint>

namespace ipusim::isa {

enum BaseOpcode : uint32_t {
  load_opcode = 0x03,
  immediate_opcode = 0x13,
  auipc_opcode = 0x17,
  store_opcode = 0x23,
  register_opcode = 0x33,
  lui_opcode = 0x37,
  branch_opcode = 0x63,
  jalr_opcode = 0x67,
  jal_opcode = 0x6f,
  system_opcode = 0x73,
};

constexpr uint32_t encode_i(BaseOpcode opcode, uint32_t funct3, uint32_t rd, uint32_t rs1, int32_t immediate) {
  return static_cast<uint32_t>(immediate) << 20 | rs1 << 15 | funct3 << 12 | rd << 7 | opcode;
}
constexpr uint32_t encode_r(uint32_t funct7, uint32_t funct3, uint32_t rd, uint32_t rs1, uint32_t rs2) {
  return funct7 << 25 | rs2 << 20 | encode_i(register_opcode, funct3, rd, rs1, 0);
}
/// The low 12 bits of `value` are dropped.
constexpr uint32_t encode_u(BaseOpcode opcode, uint32_t rd, uint32_t value) {
  return (value & ~0xfffU) | rd << 7 | opcode;
}

constexpr uint32_t encode_store(uint32_t funct3, uint32_t rs1, uint32_t rs2, int32_t offset) {
  const auto bits = static_cast<uint32_t>(offset);
  return bits >> 5 << 25 | rs2 << 20 | encode_i(store_opcode, funct3, bits & 0x1f, rs1, 0);
}
constexpr uint32_t encode_branch(uint32_t funct3, uint32_t rs1, uint32_t rs2, int32_t offset) {
  const auto bits = static_cast<uint32_t>(offset);
  return bits >> 12 << 31 | (bits & 0x7e0) << 20 | rs2 << 20 |
         encode_i(branch_opcode, funct3, (bits & 0x1e) | (bits >> 11 & 1), rs1, 0);
}
constexpr uint32_t encode_jal(uint32_t rd, int32_t offset) {
  const auto bits = static_cast<uint32_t>(offset);
  return bits >> 20 << 31 | (bits & 0x7fe) << 20 | (bits & 0x800) << 9 | (bits & 0xff000) | rd << 7 | jal_opcode;
}
constexpr uint32_t encode_jalr(uint32_t rd, uint32_t rs1, int32_t offset) {
  return encode_i(jalr_opcode, 0, rd, rs1, offset);
}
constexpr uint32_t encode_lui(uint32_t rd, uint32_t value) { return encode_u(lui_opcode, rd, value); }
constexpr uint32_t encode_addi(uint32_t rd, uint32_t rs1, int32_t value) {
  return encode_i(immediate_opcode, 0, rd, rs1, value);
}

/// The `lui` and the `addi` that give a register this value.
constexpr std::array<uint32_t, 2> encode_constant(uint32_t rd, uint32_t value) {
  return {encode_lui(rd, value + 0x800), encode_addi(rd, rd, static_cast<int32_t>(value))};
}

}  // namespace ipusim::isa
