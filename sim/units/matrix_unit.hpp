#pragma once

#include "sim/blocks/matrix.hpp"
#include "sim/units/footprint.hpp"
#include "sim/units/matrix_instruction.hpp"

namespace ipusim::sim {

using MatrixCall = UnitCall<MatrixInstruction>;

/// Reads the operation at `address`. Throws Trap if it is malformed, or has a form that the machine lacks.
MatrixCall fetch_matrix(const Machine& machine, const TileMemory& memory, TileAddress address, Slice slice);

/// Does the call, whose operation came from `address`, and returns the issue slots that it takes. If an operand is
/// unknown, it only makes the result unknown.
/// Throws Trap, before writing anything, if the operands leave the tile's memory or overlap.
/// An exception that `float_traps` enables may leave the result partly written.
/// With a `datapath`, that does the arithmetic and gives the time.
int64_t execute_matrix(const Machine& machine, TileMemory& memory, const MatrixCall& call, TileAddress address,
                       uint32_t float_traps = 0, blocks::Block<blocks::AmpRequest>* datapath = nullptr,
                       Cycles cycle = {});

/// The same without the time or float traps, for a call that is not empty and that has been executed before.
void repeat_matrix(const Machine& machine, TileMemory& memory, const MatrixCall& call);

/// The call must have been executed, and not be empty.
Footprints footprints_of(const MatrixCall& call);

}  // namespace ipusim::sim
