#pragma once

#include "runtime/device/device.hpp"
#include "runtime/executable/executable.hpp"

namespace ipusim {

/// Names for what a fault only has numbers for. Either may be missing.
struct FaultNames {
  std::span<const Symbol> symbols;
  const Executable* executable = nullptr;
};

/// Reads the device's fault and throws it: an ApplicationError if it is the program's, else the class that says what
/// the device needs.
[[noreturn]] void throw_fault(Device& device, const FaultNames& names);

}  // namespace ipusim
