#pragma once

// The C++ type that holds an element of each format. A loop over elements is compiled once for each of these, so it
// never looks at the table as it runs.

#include <bit>
#include <cmath>
#include <cstdint>
#include <tuple>
#include <type_traits>

#include "spec/float_bits.hpp"

namespace ipusim {

template <int32_t bytes>
using UnsignedOfSize =
    std::tuple_element_t<std::countr_zero(uint32_t{bytes}), std::tuple<uint8_t, uint16_t, uint32_t, uint64_t>>;

/// A float from which any format of at most 22 bits of precision rounds as it would from `value` itself. If `value`
/// lies between two floats, this is the one whose last bit is set, which is never a tie.
inline float rounded_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  const auto bits = std::bit_cast<uint32_t>(nearest);
  if (nearest == value || !std::isfinite(nearest) || (bits & 1) != 0) return nearest;
  return std::bit_cast<float>(std::abs(nearest) < std::abs(value) ? bits + 1 : bits - 1);
}

/// An element of a real format that C++ has no type for.
template <DataType type>
struct NarrowFloat {
  UnsignedOfSize<format_of(type).bytes()> bits;

  static constexpr const NumberFormat& format() { return format_of(type); }

  NarrowFloat() = default;
  /// It rounds once, as NumPy does.
  explicit NarrowFloat(double value) : bits(encode_float(format(), rounded_to_odd(value))) {}
  explicit operator double() const { return decode_float(format(), bits); }
};

/// An element of a bool tensor. Unlike C++'s bool, it may be read from any byte.
struct Boolean {
  uint8_t byte;

  Boolean() = default;
  explicit Boolean(double value) : byte(value != 0 ? 1 : 0) {}
  explicit operator double() const { return byte != 0 ? 1 : 0; }
};

/// An int4 in the low bits of a byte. The high bits are written as zeros and ignored, as in ml_dtypes.
struct Nibble {
  uint8_t byte;

  Nibble() = default;
  /// It keeps the low bits, as C++'s integers do.
  constexpr explicit Nibble(int64_t value) : byte(value & 0xf) {}
  [[nodiscard]] constexpr int32_t value() const { return ((byte & 0xf) ^ 8) - 8; }
  explicit operator double() const { return value(); }
};

/// A value of the type that holds the format of `code`, which is a DataType or an isa::ElementType.
template <auto code>
auto storage_of() {
  constexpr NumberFormat format = format_of(code);
  if constexpr (format.type == DataType::int4) {
    return Nibble{};
  } else if constexpr (format.is_narrow_float()) {
    return NarrowFloat<format.type>{};
  } else if constexpr (format.is_float()) {
    return std::conditional_t<format.bits == 32, float, double>{};
  } else if constexpr (format.kind == NumberKind::boolean) {
    return Boolean{};
  } else {
    using Unsigned = UnsignedOfSize<format.bytes()>;
    return std::conditional_t<format.is_signed(), std::make_signed_t<Unsigned>, Unsigned>{};
  }
}

/// Returns `action(storage_of<code>())` for a code that is known only at run time.
template <uint8_t candidate = 0, typename Code, typename Action>
[[gnu::always_inline]] inline auto with_storage(Code code, const Action& action) {
  constexpr uint8_t count = std::is_same_v<Code, DataType> ? data_type_count : isa::element_type_count;
  if constexpr (candidate + 1 < count) {
    if (code != Code{candidate}) return with_storage<candidate + 1>(code, action);
  }
  return action(storage_of<Code{candidate}>());
}

}  // namespace ipusim
