// C's functions of floats, which are linked only if a codelet calls one. The vector unit gives the exponential, the
// logarithm and tanh. The symbols are weak, so that a codelet's own function of the same name takes their place.

#include "firmware/units.hpp"

#define MATHS extern "C" [[gnu::weak]]

namespace {

using namespace ipusim::tile;

constexpr float infinity = __builtin_inff();
constexpr float not_a_number = __builtin_nanf("");
constexpr float pi = 3.14159265F;
constexpr float ln_2 = 0.693147181F;
/// From here on, every float is an integer.
constexpr float all_whole = 1 << 23;

uint32_t bits_of(float x) { return __builtin_bit_cast(uint32_t, x); }
float magnitude(float x) { return __builtin_fabsf(x); }
float signed_as(float x, float sign) { return __builtin_copysignf(x, sign); }
bool is_finite(float x) { return magnitude(x) < infinity; }
/// The exponent must be that of a normal float.
float two_to(int exponent) { return __builtin_bit_cast(float, static_cast<uint32_t>(exponent + 127) << 23); }

float root(float x) {
  asm("fsqrt.s %0, %0" : "+f"(x));
  return x;
}

float fused(float x, float y, float z) {
  asm("fmadd.s %0, %1, %2, %0" : "+f"(z) : "f"(x), "f"(y));
  return z;
}

template <unit::Op op>
[[gnu::noinline]] float on_vector_unit(float x) {
  unit::map<op>(Span<float>{&x, 1}, x);
  return x;
}

float exponential(float x) { return on_vector_unit<unit::Op::fexp>(x); }
float logarithm(float x) { return on_vector_unit<unit::Op::flog>(x); }

float toward_zero(float x) {
  return magnitude(x) < all_whole ? signed_as(static_cast<float>(static_cast<int32_t>(x)), x) : x;
}

float to_nearest_even(float x) {
  return magnitude(x) < all_whole ? signed_as(magnitude(x) + all_whole - all_whole, x) : x;
}

float scaled(float x, int exponent) {
  for (int step = 0; step < 2 && exponent > 127; ++step, exponent -= 127) x *= two_to(127);
  // These steps stay above the subnormals, so that only the last product rounds.
  for (int step = 0; step < 2 && exponent < -126; ++step, exponent += 102) x *= two_to(-102);
  return x * two_to(exponent > 127 ? 127 : exponent < -126 ? -126 : exponent);
}

/// For a finite x other than 0: a fraction of magnitude from 0.5 to under 1.
float fraction_of(float x, int& exponent) {
  const bool is_subnormal = magnitude(x) < two_to(-126);
  const uint32_t bits = bits_of(is_subnormal ? x * two_to(24) : x);
  exponent = static_cast<int>(bits >> 23 & 0xff) - 126 - (is_subnormal ? 24 : 0);
  return __builtin_bit_cast(float, (bits & 0x807fffff) | bits_of(0.5F));
}

/// For a finite, positive x: its logarithm to base 2 is `whole` plus the result, which lies within a half of 0.
float split_logarithm(float x, int& whole) {
  const float fraction = fraction_of(x, whole);
  const bool is_low = fraction < 0.70710678F;
  whole -= is_low ? 1 : 0;
  return logarithm(is_low ? 2 * fraction : fraction) * (1 / ln_2);
}

/// 2 to the power of a sum, whose second term is small.
float power_of_two(float large, float small) {
  if (!(magnitude(large) < 300)) return exponential(large);
  const float whole = to_nearest_even(large);
  return scaled(exponential((large - whole + small) * ln_2), static_cast<int>(whole));
}

/// These two divide out the error with which 1 + x is rounded.
float exponential_less_one(float x) {
  const float power = exponential(x);
  if (power == 1) return x;
  return magnitude(x) < 1 ? (power - 1) * (x / logarithm(power)) : power - 1;
}

float logarithm_of_one_plus(float x) {
  const float sum = 1 + x;
  return sum == 1 || x == infinity ? x : logarithm(sum) * (x / (sum - 1));
}

template <uint32_t terms>
float polynomial(float x, const float (&highest_first)[terms]) {
  float sum = 0;
  for (const float coefficient : highest_first) sum = fused(sum, x, coefficient);
  return sum;
}

/// For a finite x of at least pi / 4: takes off the nearest multiple of pi / 2, and gives that modulo 4. It multiplies
/// by only those bits of 2 / pi that matter for x's exponent, so that it is as exact for large numbers as for small.
float reduced_angle(float x, uint32_t& quadrant) {
  static constexpr uint32_t two_over_pi[] = {0,          0xa2f9836e, 0x4e441529, 0xfc2757d1,
                                             0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab};
  const uint64_t digits = (bits_of(x) & 0x7fffff) | 0x800000;
  const uint32_t first_bit = (bits_of(x) >> 23) - 120;
  const auto word = [&](uint32_t index) {
    const uint32_t* const pair = two_over_pi + first_bit / 32 + index;
    return pair[0] << first_bit % 32 | pair[1] >> 1 >> (31 - first_bit % 32);
  };
  const uint64_t turns = (digits * word(0) << 32) + digits * word(1) + (digits * word(2) >> 32);
  quadrant = static_cast<uint32_t>((turns + (uint64_t{1} << 61)) >> 62);
  const bool is_negative = (turns >> 61 & 1) != 0;
  const uint64_t rest = is_negative ? -(turns << 2) : turns << 2;
  const float size = fused(static_cast<float>(static_cast<uint32_t>(rest)), two_to(-32),
                           static_cast<float>(static_cast<uint32_t>(rest >> 32)));
  return (is_negative ? -size : size) * (pi / 2 * two_to(-32));
}

/// The sine of |x| plus so many right angles.
float turned_sine(float x, uint32_t right_angles) {
  if (!is_finite(x)) return not_a_number;
  uint32_t quadrant = 0;
  const float angle = magnitude(x) < pi / 4 ? magnitude(x) : reduced_angle(magnitude(x), quadrant);
  quadrant += right_angles;
  const float square = angle * angle;
  const float value = quadrant % 2 == 0
                          ? angle * polynomial(square, {1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6, 1.0F})
                          : polynomial(square, {-1.0F / 3628800, 1.0F / 40320, -1.0F / 720, 1.0F / 24, -0.5F, 1.0F});
  return quadrant % 4 < 2 ? value : -value;
}

float sine(float x) { return signed_as(1, x) * turned_sine(x, 0); }

float angle_of(float y, float x) {
  if (x != x || y != y) return not_a_number;
  const float across = magnitude(x), up = magnitude(y);
  const float ratio = up == 0 ? 0 : up == across ? 1 : up < across ? up / across : across / up;
  const bool is_high = ratio > 0.41421356F;
  const float small = is_high ? (ratio - 1) / (ratio + 1) : ratio;
  float angle = small * polynomial(small * small, {1.0F / 17, -1.0F / 15, 1.0F / 13, -1.0F / 11, 1.0F / 9, -1.0F / 7,
                                                   1.0F / 5, -1.0F / 3, 1.0F});
  if (is_high) angle += pi / 4;
  if (up > across) angle = pi / 2 - angle;
  return signed_as(signed_as(1, x) < 0 ? pi - angle : angle, y);
}

constexpr float inverse_root_pi = 0.564189584F;
/// Below this erf is its Taylor series, and above it erfc is a continued fraction.
constexpr float erf_series_end = 0.9F;

float erf_series(float x) {
  return x * (2 * inverse_root_pi) *
         polynomial(x * x, {-1.0F / 6894720, 1.0F / 685440, -1.0F / 75600, 1.0F / 9360, -1.0F / 1320, 1.0F / 216,
                            -1.0F / 42, 1.0F / 10, -1.0F / 3, 1.0F});
}

float erfc_fraction(float x) {
  if (!(x < 11)) return x == x ? 0 : x;
  const float square = x * x;
  float tail = x;
  for (auto term = static_cast<int>(12 + 64 / square); term > 0; --term)
    tail = x + 0.5F * static_cast<float>(term) / tail;
  return exponential(-square) * (1 - fused(x, x, -square)) * inverse_root_pi / tail;
}

/// e^x / 2, which is finite for a little longer than e^x is.
float half_exponential(float x) {
  const float half = exponential(x / 2);
  return half / 2 * half;
}

}  // namespace

MATHS float sqrtf(float x) { return root(x); }
MATHS float fmaf(float x, float y, float z) { return fused(x, y, z); }
MATHS float expf(float x) { return exponential(x); }
MATHS float logf(float x) { return logarithm(x); }
MATHS float tanhf(float x) { return on_vector_unit<unit::Op::ftanh>(x); }
MATHS float floorf(float x) { return toward_zero(x) > x ? toward_zero(x) - 1 : toward_zero(x); }
MATHS float ceilf(float x) { return toward_zero(x) < x ? toward_zero(x) + 1 : toward_zero(x); }
MATHS float truncf(float x) { return toward_zero(x); }
MATHS float rintf(float x) { return to_nearest_even(x); }
MATHS float nearbyintf(float x) { return to_nearest_even(x); }
MATHS float roundf(float x) {
  const float whole = toward_zero(x);
  return magnitude(x - whole) >= 0.5F ? whole + signed_as(1, x) : whole;
}
MATHS float ldexpf(float x, int exponent) { return scaled(x, exponent); }
MATHS float frexpf(float x, int* exponent) {
  *exponent = 0;
  return x == 0 || !is_finite(x) ? x : fraction_of(x, *exponent);
}

MATHS float fmodf(float x, float y) {
  if (!is_finite(x) || !(magnitude(y) > 0)) return not_a_number;
  float rest = magnitude(x), step = magnitude(y);
  while (step * 2 <= rest) step *= 2;
  // Each of these differences is exact.
  while (rest >= magnitude(y)) {
    if (rest >= step) rest -= step;
    step /= 2;
  }
  return signed_as(rest, x);
}

MATHS float hypotf(float x, float y) {
  if (magnitude(x) == infinity || magnitude(y) == infinity) return infinity;
  const float size = magnitude(x) + magnitude(y);
  const float unit = size > two_to(60) ? two_to(-70) : size < two_to(-60) ? two_to(90) : 1;
  return root(fused(x * unit, x * unit, y * unit * (y * unit))) / unit;
}

MATHS float cbrtf(float x) {
  if (x == 0 || !is_finite(x)) return x;
  const float guess = signed_as(exponential(logarithm(magnitude(x)) / 3), x);
  return guess + (x / (guess * guess) - guess) / 3;
}

MATHS float exp2f(float x) { return power_of_two(x, 0); }
MATHS float expm1f(float x) { return exponential_less_one(x); }
MATHS float log1pf(float x) { return logarithm_of_one_plus(x); }
MATHS float log10f(float x) { return logarithm(x) / 2.30258509F; }
MATHS float log2f(float x) {
  if (!(x > 0 && x < infinity)) return logarithm(x);
  int whole = 0;
  const float rest = split_logarithm(x, whole);
  return static_cast<float>(whole) + rest;
}

MATHS float powf(float x, float y) {
  if (y == 0 || x == 1 || (x == -1 && magnitude(y) == infinity)) return 1;
  const bool is_whole = toward_zero(y) == y, is_odd = is_whole && toward_zero(y / 2) != y / 2;
  if (x != x || y != y || (x < 0 && is_finite(x) && !is_whole)) return not_a_number;
  const float sign = is_odd ? signed_as(1, x) : 1, base = magnitude(x);
  if (base == 0 || base == infinity || !is_finite(y)) return sign * ((base > 1) == (y > 0) ? infinity : 0);
  // Small powers of small integers are then exact.
  if (is_whole && y > 0 && y <= 8) {
    float product = x;
    for (auto factors = static_cast<int>(y); factors > 1; --factors) product *= x;
    return product;
  }
  int exponent = 0;
  const float rest = split_logarithm(base, exponent), whole = static_cast<float>(exponent), large = y * (whole + rest);
  return sign * power_of_two(large, fused(y, rest, fused(y, whole, -large)));
}

MATHS float sinf(float x) { return sine(x); }
MATHS float cosf(float x) { return turned_sine(x, 1); }
MATHS float tanf(float x) { return sine(x) / turned_sine(x, 1); }
MATHS float atan2f(float y, float x) { return angle_of(y, x); }
MATHS float atanf(float x) { return angle_of(x, 1); }
MATHS float asinf(float x) { return angle_of(x, root((1 - x) * (1 + x))); }
MATHS float acosf(float x) { return angle_of(root((1 - x) * (1 + x)), x); }

MATHS float sinhf(float x) {
  if (magnitude(x) > 20) return signed_as(half_exponential(magnitude(x)), x);
  const float grown = exponential_less_one(magnitude(x));
  return signed_as((grown + grown / (grown + 1)) / 2, x);
}
MATHS float coshf(float x) {
  const float half = half_exponential(magnitude(x));
  return half + 0.25F / half;
}
MATHS float asinhf(float x) {
  const float size = magnitude(x);
  if (size > 4096) return signed_as(logarithm(size) + ln_2, x);
  return signed_as(logarithm_of_one_plus(size + x * x / (1 + root(1 + x * x))), x);
}
MATHS float acoshf(float x) {
  if (x < 1) return not_a_number;
  return x > 4096 ? logarithm(x) + ln_2 : logarithm_of_one_plus(x - 1 + root((x - 1) * (x + 1)));
}
MATHS float atanhf(float x) { return signed_as(logarithm_of_one_plus(2 * magnitude(x) / (1 - magnitude(x))) / 2, x); }

MATHS float erff(float x) {
  return magnitude(x) < erf_series_end ? erf_series(x) : signed_as(1 - erfc_fraction(magnitude(x)), x);
}
MATHS float erfcf(float x) {
  if (magnitude(x) < erf_series_end) return 1 - erf_series(x);
  return x < 0 ? 2 - erfc_fraction(-x) : erfc_fraction(x);
}
