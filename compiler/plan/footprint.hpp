#pragma once

// The fewest bytes of a tile that any plan for an operation needs.

#include "compiler/graph/primitives.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::compiler {

/// For keeping `k` elements of each row of the matrix `input`.
int64_t sort_footprint(const Machine& machine, const Shape& input, int64_t k);

}  // namespace ipusim::compiler
