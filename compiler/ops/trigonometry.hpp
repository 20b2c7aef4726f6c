#pragma once

/// @file
/// Inverse circular and hyperbolic functions of floats, within a few units in the last place of a float32.

#include "compiler/ops/math.hpp"

namespace ipusim::compiler {

Tensor arc_tangent(Tensor x);
Tensor arc_sine(Tensor x);
Tensor arc_cosine(Tensor x);
/// Returns the inverse hyperbolic sine, asinh(x).
Tensor area_sine(Tensor x);
/// Returns the inverse hyperbolic cosine, acosh(x).
Tensor area_cosine(Tensor x);
/// Returns the inverse hyperbolic tangent, atanh(x).
Tensor area_tangent(Tensor x);

/// Returns log(1 + x), without losing a small x to rounding.
Tensor log_one_plus(Tensor x);

}  // namespace ipusim::compiler
