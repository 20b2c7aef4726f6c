#pragma once

#include "sim/blocks/vector.hpp"
#include "sim/units/footprint.hpp"
#include "sim/units/random_generator.hpp"
#include "sim/units/slice.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::sim {

using VectorCall = UnitCall<isa::VectorOperation>;

/// Reads the operation at `address`. Throws Trap if it is malformed.
VectorCall fetch_vector(const TileMemory& memory, TileAddress address, Slice slice);

/// Does the call, and returns the issue slots that it takes. If a source is unknown, it only makes the result unknown.
/// Throws Trap, before writing anything, if the operation leaves the tile's memory, or fails an integer check that its
/// flags ask for. An exception that `float_traps` enables may leave the result partly written.
int64_t execute_vector(const Machine& machine, TileMemory& memory, RandomGenerator& random, const VectorCall& call,
                       uint32_t float_traps = 0);

/// The same, with the arithmetic done by a block, which is told the chip's time. The run must not be timing-only.
int64_t execute_vector_in(blocks::Block<blocks::VectorRequest>& datapath, Cycles cycle, const Machine& machine,
                          TileMemory& memory, RandomGenerator& random, const VectorCall& call, uint32_t float_traps);

/// As `execute_vector`, without the time or float traps, for a call that is not empty.
void repeat_vector(TileMemory& memory, RandomGenerator& random, const VectorCall& call);

/// The call must have been executed, and not be empty.
Footprints footprints_of(const VectorCall& call);
/// Whether the values of its sources can make it fault.
bool checks_values(const VectorCall& call);

}  // namespace ipusim::sim
