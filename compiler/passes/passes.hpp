#pragma once

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// Replaces computations on constants by their values, unless that would take more memory than their inputs do.
void fold_constants(Module& module);

/// Joins element-wise operations whose intermediate values nothing else uses into one formula.
void fuse_elementwise(Module& module);

/// Drops the nodes that no effect depends on, and numbers the rest afresh.
void remove_dead_nodes(Module& module);

}  // namespace ipusim::compiler
