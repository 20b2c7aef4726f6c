#pragma once

/// @file
/// Tensor contractions in Einstein's summation notation.

#include <string_view>

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// Evaluates an equation as NumPy's `einsum` does, with ellipses, diagonals and broadcasting. Operands are contracted
/// from left to right.
Tensor einsum(std::string_view equation, const Tensors& operands);

}  // namespace ipusim::compiler
