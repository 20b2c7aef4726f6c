#pragma once

/// @file
/// The determinant of a batch of matrices.

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// Returns the determinant of each square float matrix in the last two axes, by elimination with partial pivoting.
Tensor determinant(Tensor x);

}  // namespace ipusim::compiler
