#pragma once

#include "sim/core/interpreter.hpp"

namespace ipusim::sim {

/// Does exactly what `interpret` does, through the memory's translation once it has one.
Interpreted run_context(Context& context, CodeMemory& memory, int64_t budget);

}  // namespace ipusim::sim
