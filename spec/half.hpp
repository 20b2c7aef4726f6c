#pragma once

#include <bit>
#include <cstdint>

namespace ipusim {

/// The value of an IEEE 754 binary16. NaNs keep their sign and payload, and become quiet.
inline float half_to_float(uint16_t half) {
  const uint32_t sign = static_cast<uint32_t>(half & 0x8000U) << 16;
  const uint32_t magnitude = half & 0x7fffU;
  if (magnitude >= 0x7c00U) {
    return std::bit_cast<float>(sign | (magnitude > 0x7c00U ? 0x7fc00000U : 0x7f800000U) | magnitude << 13);
  }
  // Scaling moves the exponent to float's bias and normalises subnormals.
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude << 13) * 0x1p112F));
}

/// The nearest binary16, ties to even. NaNs keep their sign and the top of their payload, and become quiet.
inline uint16_t float_to_half(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = bits >> 16 & 0x8000U;
  const uint32_t magnitude = bits & 0x7fffffffU;
  if (magnitude > 0x7f800000U) return sign | 0x7e00U | (magnitude >> 13 & 0x3ffU);
  if (magnitude >= 0x47800000U) return sign | 0x7c00U;
  if (magnitude < 0x38800000U) {
    // Floats next to 0.5 are spaced as binary16's subnormals are, so the addition does the rounding.
    return sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000U);
  }
  return sign | (magnitude - 0x38000000U + 0xfffU + (magnitude >> 13 & 1U)) >> 13;
}

}  // namespace ipusim
