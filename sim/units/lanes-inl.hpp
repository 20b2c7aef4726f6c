// Helpers shared by the kernels. Highway compiles this once for each instruction set, hence the unusual guard.
#if defined(IPUSIM_LANES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef IPUSIM_LANES_INL
#undef IPUSIM_LANES_INL
#else
#define IPUSIM_LANES_INL
#endif

#include <hwy/highway.h>

#include <cmath>
#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace ipusim::sim::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t max_lanes = 16;
using FloatTag = hn::CappedTag<float, max_lanes>;
using IntTag = hn::RebindToSigned<FloatTag>;
using Floats = hn::Vec<FloatTag>;
using Ints = hn::Vec<IntTag>;

// Highway emulates half conversions where the host lacks them, and not with IEEE 754's rounding.
constexpr bool native_halves = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;
using HalfTag = hn::Rebind<hwy::float16_t, FloatTag>;

HWY_INLINE Floats splat(float value) { return hn::Set(FloatTag(), value); }
HWY_INLINE Ints splat(int32_t value) { return hn::Set(IntTag(), value); }
HWY_INLINE Floats as_floats(Ints bits) { return hn::BitCast(FloatTag(), bits); }
HWY_INLINE Ints as_ints(Floats values) { return hn::BitCast(IntTag(), values); }

/// Applies a scalar function to each lane, for what an instruction set lacks.
template <typename Vector, typename Function>
HWY_INLINE Vector each_lane(Vector a, Vector b, Vector c, Function function) {
  const hn::DFromV<Vector> tag;
  hn::TFromV<Vector> lanes[3][max_lanes];
  hn::StoreU(a, tag, lanes[0]);
  hn::StoreU(b, tag, lanes[1]);
  hn::StoreU(c, tag, lanes[2]);
  for (size_t i = 0; i < hn::Lanes(tag); ++i) lanes[0][i] = function(lanes[0][i], lanes[1][i], lanes[2][i]);
  return hn::LoadU(tag, lanes[0]);
}

/// a * b + c with one rounding. Highway's MulAdd rounds twice where the host has no such instruction.
HWY_INLINE Floats fused(Floats a, Floats b, Floats c) {
#if HWY_NATIVE_FMA
  return hn::MulAdd(a, b, c);
#else
  return each_lane(a, b, c, [](float x, float y, float z) { return std::fma(x, y, z); });
#endif
}

HWY_INLINE Floats canonical_nan() { return as_floats(splat(0x7fc00000)); }

/// Hosts differ in the NaNs that they make and pass on.
HWY_INLINE Floats canonical(Floats value) { return hn::IfThenElse(hn::Eq(value, value), value, canonical_nan()); }

/// Stores the first `count` lanes, or all if there are no more than that.
HWY_INLINE void store_up_to(Floats value, float* to, size_t count) {
  const FloatTag tag;
  if (count >= hn::Lanes(tag)) return hn::StoreU(value, tag, to);
  // Other instruction sets have no masked store, or a slow one.
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) return hn::BlendedStore(value, hn::FirstN(tag, count), tag, to);
  float lanes[max_lanes];
  hn::StoreU(value, tag, lanes);
  size_t done = 0;
#pragma GCC unroll 4
  for (size_t piece = max_lanes / 2; piece > 0; piece /= 2) {
    if ((count & piece) == 0) continue;
    std::memcpy(to + done, lanes + done, piece * sizeof(float));
    done += piece;
  }
}

}  // namespace ipusim::sim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
