#pragma once

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// The weights that take each other's place in the calls of shared layers. All those of a group must have one layout,
/// tile for tile. Each is a Constant, or a Read that stands for its variable, and appears once.
std::vector<std::vector<NodeId>> weight_groups(const Module& module);

}  // namespace ipusim::compiler
