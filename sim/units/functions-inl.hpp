// The vector unit's transcendental functions, from operations that every host rounds alike.
// Highway compiles this once for each instruction set, hence the unusual guard.
#if defined(IPUSIM_FUNCTIONS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef IPUSIM_FUNCTIONS_INL
#undef IPUSIM_FUNCTIONS_INL
#else
#define IPUSIM_FUNCTIONS_INL
#endif

#include <limits>

#include "sim/units/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ipusim::sim::HWY_NAMESPACE {

// ln 2 in two parts. The first has few enough bits to be multiplied exactly by any exponent.
constexpr float ln2_high = 0.693359375F;
constexpr float ln2_low = static_cast<float>(0.6931471805599453 - 0.693359375);

/// Coefficients run from the constant term up.
template <typename... Rest>
HWY_INLINE Floats polynomial(Floats x, double first, Rest... rest) {
  const Floats term = splat(static_cast<float>(first));
  if constexpr (sizeof...(rest) == 0) {
    return term;
  } else {
    return fused(polynomial(x, rest...), x, term);
  }
}

/// To the nearest whole number, ties to even, keeping the sign of zero.
HWY_INLINE Floats nearest(Floats x) {
  const Floats no_fraction = splat(0x1p23F);
  const Floats magnitude = hn::Abs(x);
  const Floats rounded = hn::Sub(hn::Add(magnitude, no_fraction), no_fraction);
  return hn::IfThenElse(hn::Lt(magnitude, no_fraction), hn::CopySign(rounded, x), x);
}

HWY_INLINE Floats round_down(Floats x) {
  const Floats near = nearest(x);
  return hn::IfThenElse(hn::Gt(near, x), hn::Sub(near, splat(1.0F)), near);
}

HWY_INLINE Floats power_of_two(Ints exponent) { return as_floats(hn::ShiftLeft<23>(hn::Add(exponent, splat(127)))); }

HWY_INLINE Floats exponential(Floats x) {
  // Inputs that underflow to zero are kept out of the arithmetic: masks make them common, and subnormals are slow.
  const auto in_range = hn::Gt(x, splat(-104.0F));
  const Floats bounded = hn::Min(hn::IfThenElseZero(in_range, x), splat(89.0F));
  const Floats k = nearest(hn::Mul(bounded, splat(1.44269504F)));
  const Floats r = fused(k, splat(-ln2_low), fused(k, splat(-ln2_high), bounded));
  const Floats series = polynomial(r, 1., 1., 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040);
  // 2^k in two factors, since k may lie just outside float's exponents.
  const Ints whole = hn::ConvertTo(IntTag(), k);
  const Ints half = hn::ShiftRight<1>(whole);
  const Floats value = hn::Mul(hn::Mul(series, power_of_two(half)), power_of_two(hn::Sub(whole, half)));
  return hn::IfThenElse(hn::Eq(x, x), hn::IfThenElseZero(in_range, value), x);
}

HWY_INLINE Floats logarithm(Floats x) {
  const Floats infinity = splat(std::numeric_limits<float>::infinity());
  const auto subnormal = hn::Lt(x, splat(std::numeric_limits<float>::min()));
  const Ints bits = as_ints(hn::Abs(hn::IfThenElse(subnormal, hn::Mul(x, splat(0x1p23F)), x)));
  // x = m * 2^e with m within a factor of sqrt 2 of 1, and ln m = 2 atanh((m - 1) / (m + 1)).
  const Ints exponent = hn::ShiftRight<23>(hn::Sub(bits, as_ints(splat(0.70710678F))));
  const Floats m = as_floats(hn::Sub(bits, hn::ShiftLeft<23>(exponent)));
  const Floats e = hn::Sub(hn::ConvertTo(FloatTag(), exponent), hn::IfThenElseZero(subnormal, splat(23.0F)));
  const Floats s = hn::Div(hn::Sub(m, splat(1.0F)), hn::Add(m, splat(1.0F)));
  const Floats series = hn::Mul(s, polynomial(hn::Mul(s, s), 2., 2. / 3, 2. / 5, 2. / 7, 2. / 9));
  const Floats value = fused(e, splat(ln2_high), fused(e, splat(ln2_low), series));
  const Floats otherwise = hn::IfThenElse(hn::Eq(x, splat(0.0F)), hn::Neg(infinity), canonical_nan());
  return hn::IfThenElse(hn::Gt(x, splat(0.0F)), hn::IfThenElse(hn::Eq(x, infinity), x, value), otherwise);
}

HWY_INLINE Floats hyperbolic_tangent(Floats x) {
  const Floats magnitude = hn::Abs(x);
  const Floats series = polynomial(hn::Mul(x, x), 1., -1. / 3, 2. / 15, -17. / 315, 62. / 2835, -1382. / 155925,
                                   21844. / 6081075, -929569. / 638512875);
  const Floats decay = exponential(hn::Mul(magnitude, splat(-2.0F)));
  const Floats ratio = hn::Div(hn::Sub(splat(1.0F), decay), hn::Add(splat(1.0F), decay));
  return hn::IfThenElse(hn::Lt(magnitude, splat(0.5F)), hn::Mul(x, series), hn::CopySign(ratio, x));
}

HWY_INLINE Floats logistic(Floats x) {
  // The exponent is never positive, so nothing overflows and the lower tail keeps its relative accuracy.
  const Floats decay = exponential(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, splat(0.0F)), decay, splat(1.0F)), hn::Add(splat(1.0F), decay));
}

}  // namespace ipusim::sim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
