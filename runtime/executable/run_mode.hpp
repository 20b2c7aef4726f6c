#pragma once

/// @file
/// The choice between a run that computes values and one that only counts cycles.

#include "runtime/tensor/tensor.hpp"
#include "support/error.hpp"

namespace ipusim {

/// Whether a run computes all values, or only those that its cycle count depends on.
enum class RunMode : uint8_t {
  full,
  /// The same firmware runs and gives the same cycles, but only the values that decide those are computed.
  /// docs/timing-only.md is the manual.
  timing_only,
};

/// Throws InputError, calling the tensor `what`, if a run in this mode needs its values and it has none.
inline void check_present(const HostTensor& tensor, std::string_view what, RunMode mode) {
  if (!tensor.is_absent()) return;
  if (mode == RunMode::full) throw InputError("{} has no values, so only a timing-only run is possible", what);
  throw InputError("{} has no values, but they decide how long the program takes", what);
}

}  // namespace ipusim
