#pragma once

#include <cstddef>
#include <span>

#include "sim/units/random_generator.hpp"
#include "spec/isa/vector.hpp"

namespace ipusim::sim {

/// Elements as they are stored, in host memory. The stride is in elements.
struct Elements {
  std::byte* data;
  ptrdiff_t stride;
  isa::ElementType type;
  /// Whether the first element, which is an i4, is in the high bits of its byte.
  bool high_nibble = false;

  /// The same elements, moved by a distance in elements.
  [[nodiscard]] Elements moved(ptrdiff_t distance) const {
    if (type != isa::ElementType::i4) return {data + distance * isa::size_of(type), stride, type};
    const ptrdiff_t nibble = distance + (high_nibble ? 1 : 0);
    return {data + (nibble >> 1), stride, type, (nibble & 1) != 0};
  }
};

/// Converts to fp32 lanes if `to_float`, else to int32 lanes. Floats become integers by truncating and saturating,
/// and NaN becomes 0.
void load_lanes(const Elements& from, bool to_float, std::span<uint32_t> lanes);

/// The reverse, which may overwrite the lanes. Narrow integers keep their low bits. With `random`, narrow floats
/// round stochastically. With `saturates`, they are first clamped to their finite range. The type is not i4.
void store_lanes(std::span<uint32_t> lanes, bool from_float, const Elements& to, RandomGenerator* random,
                 bool saturates = false);

}  // namespace ipusim::sim
