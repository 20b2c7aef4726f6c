#pragma once

// The C++ type that holds an element of each format. A loop over elements is compiled once for each of these, so it
// never looks at the table as it runs.

#include <bit>
#include <cstdint>
#include <tuple>
#include <type_traits>

#include "spec/float_bits.hpp"

namespace ipusim {

template <int32_t bytes>
using UnsignedOfSize =
    std::tuple_element_t<std::countr_zero(uint32_t{bytes}), std::tuple<uint8_t, uint16_t, uint32_t, uint64_t>>;

/// An element of a real format that C++ has no type for.
template <DataType type>
struct NarrowFloat {
  UnsignedOfSize<format_of(type).bytes()> bits;

  static constexpr const NumberFormat& format() { return format_of(type); }

  NarrowFloat() = default;
  explicit NarrowFloat(double value) : bits(encode_float(format(), static_cast<float>(value))) {}
  explicit operator double() const { return decode_float(format(), bits); }
};

/// An element of a bool tensor. Unlike C++'s bool, it may be read from any byte.
struct Boolean {
  uint8_t byte;

  Boolean() = default;
  explicit Boolean(double value) : byte(value != 0 ? 1 : 0) {}
  explicit operator double() const { return byte != 0 ? 1 : 0; }
};

/// A value of the type that holds the format of `code`, which is a DataType or an isa::ElementType.
template <auto code>
auto storage_of() {
  constexpr NumberFormat format = format_of(code);
  static_assert(format.bits % 8 == 0, "elements that share a byte have no C++ type");
  if constexpr (format.is_narrow_float()) {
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
