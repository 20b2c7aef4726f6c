#pragma once

#include "compiler/ops/math.hpp"

namespace ipusim::compiler {

/// The result has the base's type; the exponent may have any. Floats have the special cases of C's `pow`, except that
/// a constant exponent of 0.5 is a square root. A negative power of an integer other than 1 and -1 is 0.
Tensor power(Tensor base, Tensor exponent);

/// Shifts of integers, by an amount of any integer type. An amount that is negative, or at least the type's width,
/// leaves 0 or, to the right, the sign.
Tensor shifted_left(Tensor x, Tensor amount);
Tensor shifted_right(Tensor x, Tensor amount);

}  // namespace ipusim::compiler
