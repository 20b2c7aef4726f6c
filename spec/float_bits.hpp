#pragma once

// Conversions between float and the bits of any real format that is no wider than it.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "spec/formats.hpp"
#include "spec/half.hpp"

namespace ipusim {

/// The conversions of a format that is narrower than float, worked out from its row alone.
class NarrowFloatLayout {
 public:
  constexpr explicit NarrowFloatLayout(const NumberFormat& format)
      : fraction_bits_(format.fraction_bits),
        missing_bits_(float_fraction_bits - format.fraction_bits),
        bias_(format.bias()),
        has_infinity_(format.has_infinity),
        sign_(1U << (format.bits - 1)),
        first_special_(has_infinity_ ? sign_ - (1U << fraction_bits_) : sign_ - 1) {}

  /// The result is exact. A NaN becomes the quiet one of the same sign.
  [[nodiscard]] constexpr float decode(uint32_t bits) const {
    const uint32_t sign = (bits & sign_) != 0 ? float_sign : 0;
    const uint32_t magnitude = bits & (sign_ - 1);
    if (magnitude >= first_special_) {
      const bool infinite = has_infinity_ && magnitude == first_special_;
      return std::bit_cast<float>(sign | float_infinity | (infinite ? 0 : float_quiet));
    }
    // Scaling moves the exponent to float's bias and normalises subnormals.
    const auto scale = static_cast<float>(power_of_two(float_bias - bias_));
    const float value = std::bit_cast<float>(magnitude << missing_bits_) * scale;
    return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(value));
  }

  /// Rounds to nearest, with ties to even. A value beyond the range becomes infinite, or a NaN if the format has no
  /// infinity. A NaN becomes the quiet one of the same sign.
  [[nodiscard]] constexpr uint32_t encode(float value) const {
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t sign = (bits & float_sign) != 0 ? sign_ : 0;
    const uint32_t magnitude = bits & ~float_sign;
    if (magnitude > float_infinity) return sign | nan();
    // Subnormals have the scale of exponent 1, and no leading one in their significand.
    const int32_t float_exponent = std::max(static_cast<int32_t>(magnitude >> float_fraction_bits), 1);
    const uint32_t significand = magnitude - ((float_exponent - 1) << float_fraction_bits);
    const int32_t exponent = float_exponent - float_bias + bias_;
    const int32_t dropped_bits = std::min(missing_bits_ + std::max(1 - exponent, 0), 31);
    const uint32_t below_half = (1U << (dropped_bits - 1)) - 1;
    const uint32_t rounded = (significand + below_half + (significand >> dropped_bits & 1)) >> dropped_bits;
    // The leading one, and any carry from rounding, add to the exponent.
    return sign | std::min((std::max(exponent - 1, 0) << fraction_bits_) + rounded, first_special_);
  }

  /// The bits of the positive quiet NaN.
  [[nodiscard]] constexpr uint32_t nan() const { return first_special_ | float_quiet >> missing_bits_; }
  /// The bits that a positive value beyond the range becomes.
  [[nodiscard]] constexpr uint32_t overflow() const { return first_special_; }

 private:
  static constexpr int32_t float_fraction_bits = 23;
  static constexpr int32_t float_bias = 127;
  static constexpr uint32_t float_sign = 0x80000000;
  static constexpr uint32_t float_infinity = 0x7f800000;
  static constexpr uint32_t float_quiet = 0x00400000;

  int32_t fraction_bits_;
  /// How many more bits float's fraction has.
  int32_t missing_bits_;
  int32_t bias_;
  bool has_infinity_;
  uint32_t sign_;
  /// The lowest magnitude, as bits, that is not a finite number.
  uint32_t first_special_;
};

/// The value of each pattern of a format of 8 bits.
template <DataType type>
inline constexpr std::array<float, 256> byte_float_values = [] {
  std::array<float, 256> values{};
  for (uint32_t bits = 0; bits < values.size(); ++bits) values[bits] = NarrowFloatLayout(format_of(type)).decode(bits);
  return values;
}();

/// The value of the low `format.bits` of `bits`. It is NarrowFloatLayout's, except that a NaN of 16 bits keeps its
/// payload.
inline float decode_float(const NumberFormat& format, uint32_t bits) {
  switch (format.type) {
    case DataType::float16: return half_to_float(bits);
    case DataType::bfloat16: return std::bit_cast<float>(bits << 16);
    case DataType::float8_e4m3: return byte_float_values<DataType::float8_e4m3>[bits & 0xff];
    case DataType::float8_e5m2: return byte_float_values<DataType::float8_e5m2>[bits & 0xff];
    default: return format.is_narrow_float() ? NarrowFloatLayout(format).decode(bits) : std::bit_cast<float>(bits);
  }
}

/// The bits of the format's nearest value, as NarrowFloatLayout::encode defines it, except that a NaN keeps the top of
/// its payload in float16.
inline uint32_t encode_float(const NumberFormat& format, float value) {
  if (format.type == DataType::float16) return float_to_half(value);
  return format.is_narrow_float() ? NarrowFloatLayout(format).encode(value) : std::bit_cast<uint32_t>(value);
}

/// The value clamped to the format's finite range. A NaN stays as it is.
inline float saturated(const NumberFormat& format, float value) {
  const auto largest = static_cast<float>(format.largest());
  return std::clamp(value, -largest, largest);
}

}  // namespace ipusim
