#pragma once

/// @file
/// Whole quotients and their remainders, of two tensors of one type. Remainders are exact for any operands. Dividing an
/// integer by zero is an error.

#include "compiler/ops/math.hpp"

namespace ipusim::compiler {

/// Returns the remainder that has the dividend's sign, as C's `%` and `fmod` do.
Tensor truncated_remainder(Tensor a, Tensor b);
/// Returns the remainder that has the divisor's sign, as Python's `%` does.
Tensor floored_remainder(Tensor a, Tensor b);
/// Returns the quotient rounded down, as Python's `//` does. It has no gradient.
Tensor floored_quotient(Tensor a, Tensor b);

}  // namespace ipusim::compiler
