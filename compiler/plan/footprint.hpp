#pragma once

// The fewest bytes of a tile that any plan for an operation needs.

#include "compiler/graph/primitives.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::compiler {

/// These two are for `count` indices into the matrix `table`.
int64_t gather_footprint(const Machine& machine, const TensorType& table, int64_t count);
int64_t scatter_footprint(const Machine& machine, const TensorType& table, int64_t count);

}  // namespace ipusim::compiler
