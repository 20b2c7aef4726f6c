// Conversions between float and contiguous elements of narrower formats. Highway compiles this once for each
// instruction set, hence the unusual guard.
#if defined(IPUSIM_FORMATS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef IPUSIM_FORMATS_INL
#undef IPUSIM_FORMATS_INL
#else
#define IPUSIM_FORMATS_INL
#endif

#include "sim/units/lanes-inl.hpp"
#include "spec/format_storage.hpp"

HWY_BEFORE_NAMESPACE();
namespace ipusim::sim::HWY_NAMESPACE {

/// decode_float and encode_float on every lane, for a narrow float other than float16. Its bits are the low ones of
/// each lane.
template <isa::ElementType type>
struct NarrowLanes {
  static constexpr NumberFormat format = isa::format_of(type);
  static constexpr NarrowFloatLayout layout{format};
  static constexpr int32_t sign = 1 << (format.bits - 1);
  static constexpr int32_t missing_bits = 23 - format.fraction_bits;
  /// The difference between the two formats' biases, in the place of float's exponent. If it is 0, the format is the
  /// top of a float, and its subnormals need no care.
  static constexpr int32_t rebias = (127 - format.bias()) << 23;
  static constexpr int32_t float_infinity = 0x7f800000;
  static constexpr auto overflow = static_cast<int32_t>(layout.overflow());
  static constexpr double smallest = format.smallest_normal() * format.epsilon();

  static HWY_INLINE Floats decode(Ints bits) {
    if constexpr (rebias == 0) {
      return as_floats(hn::ShiftLeft<missing_bits>(bits));
    } else {
      const Ints magnitude = hn::And(bits, splat(sign - 1));
      const Ints normal = hn::Add(hn::ShiftLeft<missing_bits>(magnitude), splat(rebias));
      const Floats subnormal = hn::Mul(hn::ConvertTo(FloatTag(), magnitude), splat(static_cast<float>(smallest)));
      Ints value = hn::IfThenElse(hn::Lt(magnitude, splat(1 << format.fraction_bits)), as_ints(subnormal), normal);
      value = hn::IfThenElse(hn::Lt(magnitude, splat(overflow)), value, as_ints(canonical_nan()));
      if (format.has_infinity) value = hn::IfThenElse(hn::Eq(magnitude, splat(overflow)), splat(float_infinity), value);
      return as_floats(hn::Or(value, hn::ShiftLeft<32 - format.bits>(hn::And(bits, splat(sign)))));
    }
  }

  static HWY_INLINE Ints encode(Floats value) {
    const Ints given = as_ints(hn::Abs(value));
    const Ints magnitude = hn::Min(given, splat(float_infinity));
    const Ints odd = hn::And(hn::ShiftRight<missing_bits>(magnitude), splat(1));
    const Ints below_half = splat((1 << (missing_bits - 1)) - 1 - rebias);
    Ints bits = hn::ShiftRight<missing_bits>(hn::Add(hn::Add(magnitude, below_half), odd));
    if constexpr (rebias != 0) {
      // Floats next to this number are spaced as the format's subnormals are, so the addition does the rounding.
      const Floats anchor = splat(static_cast<float>(smallest * 0x1p23));
      const Ints subnormal = hn::Sub(as_ints(hn::Add(as_floats(magnitude), anchor)), as_ints(anchor));
      bits = hn::IfThenElse(hn::Lt(magnitude, splat(rebias + (1 << 23))), subnormal, bits);
    }
    bits = hn::IfThenElse(hn::Gt(given, magnitude), splat(static_cast<int32_t>(layout.nan())),
                          hn::Min(bits, splat(overflow)));
    return hn::Or(bits, hn::And(hn::ShiftRight<32 - format.bits>(as_ints(value)), splat(sign)));
  }
};

/// The type is a narrow float or i8.
template <isa::ElementType type>
void widen_elements(const std::byte* from, float* to, size_t count) {
  using Bits = std::conditional_t<isa::is_float(type), UnsignedOfSize<isa::size_of(type)>, int8_t>;
  constexpr bool halves = type == isa::ElementType::f16;
  const auto* elements = reinterpret_cast<const Bits*>(from);
  const FloatTag tag;
  size_t i = 0;
  for (; (native_halves || !halves) && i + hn::Lanes(tag) <= count; i += hn::Lanes(tag)) {
    if constexpr (halves) {
      const auto stored = hn::LoadU(HalfTag(), reinterpret_cast<const hwy::float16_t*>(elements + i));
      hn::StoreU(hn::PromoteTo(tag, stored), tag, to + i);
    } else {
      const Ints bits = hn::PromoteTo(IntTag(), hn::LoadU(hn::Rebind<Bits, FloatTag>(), elements + i));
      if constexpr (isa::is_float(type)) {
        hn::StoreU(NarrowLanes<type>::decode(bits), tag, to + i);
      } else {
        hn::StoreU(hn::ConvertTo(tag, bits), tag, to + i);
      }
    }
  }
  for (; i < count; ++i)
    to[i] = isa::is_float(type) ? decode_float(isa::format_of(type), elements[i]) : static_cast<float>(elements[i]);
}

/// The type is a narrow float.
template <isa::ElementType type>
void narrow_elements(const float* from, std::byte* to, size_t count) {
  using Bits = UnsignedOfSize<isa::size_of(type)>;
  constexpr bool halves = type == isa::ElementType::f16;
  auto* elements = reinterpret_cast<Bits*>(to);
  const FloatTag tag;
  size_t i = 0;
  for (; (native_halves || !halves) && i + hn::Lanes(tag) <= count; i += hn::Lanes(tag)) {
    const Floats values = hn::LoadU(tag, from + i);
    if constexpr (halves) {
      hn::StoreU(hn::DemoteTo(HalfTag(), values), HalfTag(), reinterpret_cast<hwy::float16_t*>(elements + i));
    } else {
      const hn::Rebind<Bits, FloatTag> bits;
      hn::StoreU(hn::DemoteTo(bits, NarrowLanes<type>::encode(values)), bits, elements + i);
    }
  }
  for (; i < count; ++i) elements[i] = static_cast<Bits>(encode_float(isa::format_of(type), from[i]));
}

}  // namespace ipusim::sim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
