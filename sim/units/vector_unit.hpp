#pragma once

#include "sim/units/random_generator.hpp"
#include "sim/units/slice.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::sim {

/// Does a slice of the isa::VectorOperation at `address`, and returns the issue slots that it takes.
/// Throws Trap, before writing anything, if the operation is malformed, leaves the tile's memory, or fails an
/// integer check that its flags ask for.
/// An exception that `float_traps` enables may leave the result partly written.
int64_t execute_vector(const Machine& machine, TileMemory& memory, RandomGenerator& random, TileAddress address,
                       Slice slice, uint32_t float_traps = 0);

}  // namespace ipusim::sim
