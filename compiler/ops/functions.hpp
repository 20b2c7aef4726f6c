#pragma once

/// @file
/// Functions that the vector unit lacks, as formulas over what it has. Fusion makes each one vertex.

#include <cmath>

#include "compiler/ops/division.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/ops/powers.hpp"

namespace ipusim::compiler {

/// Returns the Gauss error function, erf(x).
Tensor error_function(Tensor x);
Tensor sigmoid(Tensor x);
/// Returns log(1 + exp(x)), without overflow.
Tensor softplus(Tensor x);
/// Returns `x * sigmoid(x * p(x^2))`, with each step rounded to the type of `x`. The coefficients of the polynomial p
/// run from the constant term up, and x^2 is capped at `greatest_square`.
Tensor logistic_gated(Tensor x, std::initializer_list<double> coefficients, double greatest_square = HUGE_VAL);
/// Returns the Gaussian error linear unit. For float16 it uses a shorter formula, whose error is within 1e-4 plus 0.2%
/// of the result.
Tensor gelu(Tensor x);
/// Returns 1 for a positive element, and -1 for a negative one. Zeros and NaNs stay as they are.
Tensor sign(Tensor x);
/// Returns the sine of an angle in radians. It is accurate to a few units in the last place up to about 10^5, and
/// within 10^-6 for any angle.
Tensor sine(Tensor x);
Tensor cosine(Tensor x);
/// Returns the cosine of angles that are known to be no larger than `bound`. A bound below 2^19 halves the cycles.
Tensor cosine_within(Tensor x, double bound);
Tensor tangent(Tensor x);

/// Returns exp(x) - 1, without losing a small x to rounding.
Tensor exp_minus_one(Tensor x);
/// Returns the logarithm of base^a + base^b to that base, without overflow. `log_of_base` is the natural logarithm of
/// the base, so the default base is e.
Tensor log_add_exp(Tensor a, Tensor b, double log_of_base = 1);
Tensor hyperbolic_sine(Tensor x);
Tensor hyperbolic_cosine(Tensor x);

/// What a softmax gives in a row whose elements are all minus infinity.
enum class MaskedRows : uint8_t { nan, zero };

/// Returns the softmax over the given axes together. The exponentials have the type of the result, and their sums are
/// float32.
Tensor softmax(Tensor x, const Shape& axes);
/// As `softmax`, with a result of the float `type`, and a choice of what fully masked rows give.
Tensor softmax_as(Tensor x, const Shape& axes, DataType type, MaskedRows rows);
Tensor log_softmax(Tensor x, const Shape& axes);

/// Returns the argmax (`op` is max) or argmin (`op` is min) as int32 along an axis, which stays with extent 1. Ties go
/// to the first position or, with `last`, to the last. A NaN counts as the extreme. Throws InputError for an empty
/// axis.
Tensor arg_extreme(Tensor x, ScalarOp op, int64_t axis, bool last);

}  // namespace ipusim::compiler
