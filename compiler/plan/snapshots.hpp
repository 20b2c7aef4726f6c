#pragma once

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// For each node, whether it is a Read whose value is still needed after its variable has been assigned, and so must be
/// copied. Other reads use the variable's own memory.
std::vector<bool> reads_needing_copies(const Module& module);

}  // namespace ipusim::compiler
