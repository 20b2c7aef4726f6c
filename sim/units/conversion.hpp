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
};

/// Converts to fp32 lanes if `to_float`, else to int32 lanes. Floats become integers by truncating and saturating,
/// and NaN becomes 0.
void load_lanes(const Elements& from, bool to_float, std::span<uint32_t> lanes);

/// The reverse, which may overwrite the lanes. Narrow integers keep their low bits. With `random`, narrow floats
/// round stochastically.
void store_lanes(std::span<uint32_t> lanes, bool from_float, const Elements& to, RandomGenerator* random);

}  // namespace ipusim::sim
