#pragma once

// Whole quotients and their remainders, of two tensors of one type. Remainders are exact for any operands. Dividing an
// integer by zero is an error.

#include "compiler/ops/math.hpp"

namespace ipusim::compiler {

/// With the dividend's sign, as C's `%` and `fmod`.
Tensor truncated_remainder(Tensor a, Tensor b);
/// With the divisor's sign, as Python's `%`.
Tensor floored_remainder(Tensor a, Tensor b);
/// Python's `//`. It has no gradient.
Tensor floored_quotient(Tensor a, Tensor b);

}  // namespace ipusim::compiler
