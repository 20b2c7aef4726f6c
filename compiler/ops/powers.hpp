#pragma once

/// @file
/// Element-wise powers and bit shifts.

#include "compiler/ops/math.hpp"

namespace ipusim::compiler {

/// Raises `base` to `exponent`. The result has the base's type; the exponent may have any. Floats have the special
/// cases of C's `pow`, except that a constant exponent of 0.5 is a square root. A negative power of an integer other
/// than 1 and -1 is 0.
Tensor power(Tensor base, Tensor exponent);

/// Shifts integers left, by an amount of any integer type. An amount that is negative, or at least the type's width,
/// gives 0.
Tensor shifted_left(Tensor x, Tensor amount);
/// Shifts integers right, by an amount of any integer type. An amount that is negative, or at least the type's width,
/// leaves only the sign.
Tensor shifted_right(Tensor x, Tensor amount);

}  // namespace ipusim::compiler
