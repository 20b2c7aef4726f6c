#pragma once

/// @file
/// The float functions of C's `math.h`, for codelets. They are templates, so that a codelet that defines or declares
/// one of these names itself still compiles. firmware/library/maths.cpp has those that are not single instructions.

// clang-format off
#define IPUSIM_MATHS_OF_ONE(X) \
  X(sqrt) X(cbrt) X(fabs) X(floor) X(ceil) X(trunc) X(round) X(rint) X(nearbyint) X(exp) X(exp2) X(expm1) X(log) \
  X(log2) X(log10) X(log1p) X(sin) X(cos) X(tan) X(asin) X(acos) X(atan) X(sinh) X(cosh) X(tanh) X(asinh) X(acosh) \
  X(atanh) X(erf) X(erfc)
// clang-format on
#define IPUSIM_MATHS_OF_TWO(X) X(fmin) X(fmax) X(copysign) X(fmod) X(hypot) X(pow) X(atan2)

#define IPUSIM_MATHS(name)         \
  template <int = 0>               \
  float name##f(float x) {         \
    return __builtin_##name##f(x); \
  }
IPUSIM_MATHS_OF_ONE(IPUSIM_MATHS)
#undef IPUSIM_MATHS

#define IPUSIM_MATHS(name)            \
  template <int = 0>                  \
  float name##f(float x, float y) {   \
    return __builtin_##name##f(x, y); \
  }
IPUSIM_MATHS_OF_TWO(IPUSIM_MATHS)
#undef IPUSIM_MATHS

template <int = 0>
float fmaf(float x, float y, float z) {
  return __builtin_fmaf(x, y, z);
}
template <int = 0>
float ldexpf(float x, int exponent) {
  return __builtin_ldexpf(x, exponent);
}
template <int = 0>
float frexpf(float x, int* exponent) {
  return __builtin_frexpf(x, exponent);
}
template <int = 0>
bool isnan(float x) {
  return __builtin_isnan(x);
}
template <int = 0>
bool isinf(float x) {
  return __builtin_isinf(x);
}
template <int = 0>
bool isfinite(float x) {
  return __builtin_isfinite(x);
}
template <int = 0>
bool signbit(float x) {
  return __builtin_signbit(x);
}
