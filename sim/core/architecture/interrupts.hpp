#pragma once

#include <cstdint>
#include <optional>

namespace ipusim::sim {

/// The registers of RISC-V's machine mode that one external interrupt needs. Only a tile with a peripheral has them.
class Interrupts {
 public:
  static constexpr uint32_t mip = 0x344;
  /// The interrupt's bit in `mie` and `mip`.
  static constexpr uint32_t external = 1U << 11;

  [[nodiscard]] bool are_enabled() const { return (status_ & enable_bit) != 0 && enabled_ != 0; }

  /// Returns the address of the handler.
  uint32_t take(uint32_t pc) {
    constexpr uint32_t machine_external_interrupt = 0x8000000b;
    return_address_ = pc;
    cause_ = machine_external_interrupt;
    status_ = previous_bit;
    return vector_;
  }
  /// Does `mret`, and returns where the program goes on.
  uint32_t leave() {
    status_ = previous_bit | ((status_ & previous_bit) != 0 ? enable_bit : 0);
    return return_address_;
  }

  /// Returns nothing for a CSR that is not one of these. That includes `mip`, which the peripheral supplies.
  [[nodiscard]] std::optional<uint32_t> read(uint32_t number) const {
    constexpr uint32_t came_from_machine_mode = 3U << 11;
    switch (number) {
      case mstatus: return status_ | came_from_machine_mode;
      case mie: return enabled_;
      case mtvec: return vector_;
      case mscratch: return scratch_;
      case mepc: return return_address_;
      case mcause: return cause_;
      default: return std::nullopt;
    }
  }
  /// Returns false for a CSR that is not one of these.
  bool write(uint32_t number, uint32_t value) {
    switch (number) {
      case mstatus: status_ = value & (enable_bit | previous_bit); return true;
      case mie: enabled_ = value & external; return true;
      case mtvec: vector_ = value & ~3U; return true;
      case mscratch: scratch_ = value; return true;
      case mepc: return_address_ = value & ~3U; return true;
      case mcause: cause_ = value; return true;
      default: return number == mip;
    }
  }

 private:
  static constexpr uint32_t mstatus = 0x300, mie = 0x304, mtvec = 0x305, mscratch = 0x340, mepc = 0x341, mcause = 0x342;
  /// These are MIE and MPIE in `mstatus`.
  static constexpr uint32_t enable_bit = 1U << 3, previous_bit = 1U << 7;

  uint32_t status_ = 0, enabled_ = 0, vector_ = 0, scratch_ = 0, return_address_ = 0, cause_ = 0;
};

}  // namespace ipusim::sim
