#pragma once

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// Of each square float matrix in the last two axes, by elimination with partial pivoting.
Tensor determinant(Tensor x);

}  // namespace ipusim::compiler
