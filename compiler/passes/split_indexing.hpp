#pragma once

// The part of `split_large_operations` that deals with gathers, scatters and sorts.

#include "compiler/graph/graph.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::compiler {

/// Adds a Gather, Scatter or Sort like `node` over these inputs, or parts that together give its value. Each part needs
/// at most `tile_bytes` of a tile, if splitting can bring that about, and has at most `weight_bytes` of a constant
/// table. For any other node it gives no tensor.
Tensor split_indexing(const Node& node, const Tensors& inputs, const Machine& machine, int64_t tile_bytes,
                      int64_t weight_bytes);

}  // namespace ipusim::compiler
