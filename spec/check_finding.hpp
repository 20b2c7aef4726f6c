#pragma once

/// @file
/// How a device reports a race or a wrong memory access that it finds while checking tile code.

#include <bit>
#include <cstdint>

namespace ipusim {

/// The contents of the FAULT_DETAIL register after the fault `check_failed`.
struct CheckFinding {
  enum class Kind : uint8_t { race, unwritten_read, stack_overflow, outside_fields };

  Kind kind;
  bool is_write = false;
  /// For a race, whether the earlier access was a write. `other` and `place` are then that access's context and pc.
  bool other_is_write = false;
  /// After an overflow, this is the context whose stack lies below, or `nobody` if data does. For an access outside a
  /// codelet's fields it is the number of the nearest field, or `nobody` if there is no span.
  uint8_t other = nobody;
  /// After an overflow, this is the stack's lowest address. Outside the fields, it is the index that the access would
  /// have in the nearest, as an int32_t.
  uint32_t place = 0;

  static constexpr uint8_t nobody = 0xff;

  /// Encodes the finding as a value of FAULT_DETAIL.
  [[nodiscard]] uint64_t as_detail() const { return std::bit_cast<uint64_t>(*this); }
  /// Decodes a value of FAULT_DETAIL.
  static CheckFinding of(uint64_t detail) {
    return {static_cast<Kind>(detail & 0xff), (detail >> 8 & 1) != 0, (detail >> 16 & 1) != 0,
            static_cast<uint8_t>(detail >> 24), static_cast<uint32_t>(detail >> 32)};
  }
};

}  // namespace ipusim
