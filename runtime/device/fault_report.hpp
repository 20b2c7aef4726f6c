#pragma once

#include "runtime/device/device.hpp"
#include "runtime/executable/executable.hpp"

namespace ipusim {

/// The device cannot make a checkpoint, or cannot use the one that it was given.
class CheckpointRefused : public InputError {
 public:
  using InputError::InputError;
};

/// Names for what a fault only has numbers for. Any may be missing.
struct FaultNames {
  std::span<const Symbol> symbols;
  const Executable* executable = nullptr;
  /// The program's ELF file, for its source lines.
  std::span<const std::byte> elf;
};

/// Reads the device's fault and throws it: an ApplicationError if it is the program's, else the class that says what
/// the device needs.
[[noreturn]] void throw_fault(Device& device, const FaultNames& names);

}  // namespace ipusim
