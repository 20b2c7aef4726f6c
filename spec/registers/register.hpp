#pragma once

// Firmware includes this, and has no library beyond the compiler's own headers.

#include <stdint.h>

namespace ipusim {

enum class RegisterAccess { read_only, read_write, write_only, write_one_to_clear };

/// Registers are 64 bits wide. `mask` has the bits that exist.
struct Register {
  const char* name;
  uint32_t offset;
  RegisterAccess access;
  uint64_t reset;
  uint64_t mask;
  /// Otherwise its value after a reset depends on the machine or on time.
  bool has_reset = true;
};

/// A named bit of the register at `offset`.
struct Flag {
  uint32_t offset;
  const char* name;
  uint64_t mask;
};

/// One value of a register that holds an enumeration.
struct Enumerator {
  const char* name;
  const char* meaning;
};

}  // namespace ipusim
