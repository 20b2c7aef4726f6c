#pragma once

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// For each variable, whether some path through the module reads it without certainly having assigned it on the way.
/// Such a Read may find what an earlier iteration of a loop left, so a temporary must keep its memory round the loop.
std::vector<bool> carried_temporaries(const Module& module);

}  // namespace ipusim::compiler
