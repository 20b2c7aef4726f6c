#pragma once

#include "compiler/tile/tile_program.hpp"

namespace ipusim::compiler {

/// Gives buffers their addresses, orders the exchanges, and writes each tile's commands. The result's replicas, streams
/// and remote buffers are left to the caller. Throws OutOfMemory if a tile's code and data do not fit.
Executable emit(const TileProgram& program, const Machine& machine);

}  // namespace ipusim::compiler
