#pragma once

#include <string_view>

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// NumPy's `einsum`, with ellipses, diagonals and broadcasting. Operands are contracted from left to right.
Tensor einsum(std::string_view equation, const Tensors& operands);

}  // namespace ipusim::compiler
