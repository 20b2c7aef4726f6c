#pragma once

// Functions that the vector unit lacks, as formulas over what it has. Fusion makes each one vertex.

#include <cmath>

#include "compiler/ops/division.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/ops/powers.hpp"

namespace ipusim::compiler {

Tensor error_function(Tensor x);
Tensor sigmoid(Tensor x);
Tensor softplus(Tensor x);
/// x * sigmoid(x * p(x^2)), with each step rounded to the type of `x`. The coefficients of p run from the constant term
/// up, and x^2 counts as at most `greatest_square`.
Tensor logistic_gated(Tensor x, std::initializer_list<double> coefficients, double greatest_square = HUGE_VAL);
/// For float16 it is a shorter formula, whose error is within 1e-4 plus 0.2% of the result.
Tensor gelu(Tensor x);
Tensor sign(Tensor x);
/// Accurate to a few units in the last place up to about 10^5, and within 10^-6 for any angle.
Tensor sine(Tensor x);
Tensor cosine(Tensor x);
/// For angles that are known to be no larger than `bound`. Below 2^19 that halves the cycles.
Tensor cosine_within(Tensor x, double bound);
Tensor tangent(Tensor x);

/// exp(x) - 1, without losing a small x to rounding.
Tensor exp_minus_one(Tensor x);
/// The logarithm of base^a + base^b to that base, without overflow. The base is e by default.
Tensor log_add_exp(Tensor a, Tensor b, double log_of_base = 1);
Tensor hyperbolic_sine(Tensor x);
Tensor hyperbolic_cosine(Tensor x);

/// What a softmax gives in a row whose elements are all minus infinity.
enum class MaskedRows : uint8_t { nan, zero };

/// The exponentials have the type of the result, and their sums are float32.
Tensor softmax(Tensor x, const Shape& axes);
/// The same with a result of the float `type`.
Tensor softmax_as(Tensor x, const Shape& axes, DataType type, MaskedRows rows);
Tensor log_softmax(Tensor x, const Shape& axes);

/// The int32 position of the greatest (op max) or least (op min) element along an axis, which stays with extent 1.
Tensor arg_extreme(Tensor x, ScalarOp op, int64_t axis, bool last);

}  // namespace ipusim::compiler
