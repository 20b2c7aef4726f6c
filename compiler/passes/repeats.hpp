#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ipusim::compiler {

/// A stretch of a sequence that occurs several times without overlapping itself.
struct Repeat {
  /// In ascending order.
  std::vector<uint32_t> starts;
  uint32_t length = 0;
  /// The stretches would still be equal if all started up to so much later. That happens when they follow each other
  /// without a gap, and a part of one more comes after them.
  uint32_t slack = 0;
};

/// The repeats that cannot be made longer at either end without losing an occurrence. A run of n equal stretches gives
/// the one stretch n times, two of them n / 2 times, and so on, so the result and the time are near-linear in size.
std::vector<Repeat> find_repeats(std::span<const uint32_t> tokens);

}  // namespace ipusim::compiler
