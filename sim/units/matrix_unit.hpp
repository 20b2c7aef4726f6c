#pragma once

#include "sim/blocks/matrix.hpp"
#include "sim/units/slice.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::sim {

/// Does a slice of the isa::MatrixOperation at `address`, and returns the issue slots that it takes.
/// Throws Trap, before writing anything, if the operation is malformed or leaves the tile's memory.
/// An exception that `float_traps` enables may leave the result partly written.
/// With a `datapath`, that does the arithmetic and gives the time.
int64_t execute_matrix(const Machine& machine, TileMemory& memory, TileAddress address, Slice slice,
                       uint32_t float_traps = 0, blocks::Block<blocks::AmpRequest>* datapath = nullptr,
                       Cycles cycle = {});

}  // namespace ipusim::sim
