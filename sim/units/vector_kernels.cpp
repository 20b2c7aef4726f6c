#include <utility>

#include "sim/base/integer_division.hpp"
#include "sim/units/kernels.hpp"
#include "spec/format_storage.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sim/units/vector_kernels.cpp"
#include <hwy/foreach_target.h>

#include "sim/units/formats-inl.hpp"
#include "sim/units/functions-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ipusim::sim::HWY_NAMESPACE {
namespace {

using isa::VectorOp;

template <typename Mask>
HWY_INLINE Floats truth(Mask mask) {
  return as_floats(hn::IfThenElseZero(hn::RebindMask(IntTag(), mask), splat(1)));
}

/// NaN if either is, as NumPy has it. Of two zeros, the second.
template <typename Mask>
HWY_INLINE Floats pick(Mask first_wins, Floats a, Floats b) {
  return hn::IfThenElse(hn::Eq(a, a), hn::IfThenElse(first_wins, a, b), a);
}

/// The meaning of each operation. Integers travel as the bits of float lanes.
template <VectorOp op>
HWY_INLINE Floats apply(Floats a, Floats b, Floats c) {
  const Ints i = as_ints(a);
  const Ints j = as_ints(b);
  // Unsigned lanes wrap on every instruction set.
  const hn::RebindToUnsigned<IntTag> wrapping;
  const auto u = hn::BitCast(wrapping, a);
  const auto v = hn::BitCast(wrapping, b);
  switch (op) {
    case VectorOp::fneg: return hn::Neg(a);
    case VectorOp::fabs: return hn::Abs(a);
    case VectorOp::ffloor: return canonical(round_down(a));
    case VectorOp::fceil: return canonical(hn::Neg(round_down(hn::Neg(a))));
    case VectorOp::fround: return canonical(nearest(a));
    case VectorOp::fsqrt: return canonical(hn::Sqrt(a));
    case VectorOp::fexp: return canonical(exponential(a));
    case VectorOp::flog: return logarithm(a);
    case VectorOp::ftanh: return canonical(hyperbolic_tangent(a));
    case VectorOp::flogistic: return canonical(logistic(a));
    case VectorOp::fadd: return canonical(hn::Add(a, b));
    case VectorOp::fsub: return canonical(hn::Sub(a, b));
    case VectorOp::fmul: return canonical(hn::Mul(a, b));
    case VectorOp::fdiv: return canonical(hn::Div(a, b));
    case VectorOp::fmin: return canonical(pick(hn::Lt(a, b), a, b));
    case VectorOp::fmax: return canonical(pick(hn::Gt(a, b), a, b));
    case VectorOp::fmadd: return canonical(fused(a, b, c));
    case VectorOp::fselect: return hn::IfThenElse(hn::Eq(a, splat(0.0F)), c, b);
    case VectorOp::feq: return truth(hn::Eq(a, b));
    case VectorOp::fne: return truth(hn::Not(hn::Eq(a, b)));
    case VectorOp::flt: return truth(hn::Lt(a, b));
    case VectorOp::fle: return truth(hn::Le(a, b));
    case VectorOp::iadd: return hn::BitCast(FloatTag(), hn::Add(u, v));
    case VectorOp::isub: return hn::BitCast(FloatTag(), hn::Sub(u, v));
    case VectorOp::imul: return hn::BitCast(FloatTag(), hn::Mul(u, v));
    case VectorOp::idiv: return as_floats(each_lane(i, j, j, [](int x, int y, int) { return signed_quotient(x, y); }));
    case VectorOp::irem: return as_floats(each_lane(i, j, j, [](int x, int y, int) { return signed_remainder(x, y); }));
    case VectorOp::imin: return as_floats(hn::Min(i, j));
    case VectorOp::imax: return as_floats(hn::Max(i, j));
    case VectorOp::iand: return hn::And(a, b);
    case VectorOp::ior: return hn::Or(a, b);
    case VectorOp::ixor: return hn::Xor(a, b);
    case VectorOp::ishl: return as_floats(each_lane(i, j, j, [](int x, int y, int) { return x << (y & 31); }));
    case VectorOp::ishr: return as_floats(each_lane(i, j, j, [](int x, int y, int) { return x >> (y & 31); }));
    case VectorOp::iselect: return as_floats(hn::IfThenElse(hn::Eq(i, splat(0)), as_ints(c), j));
    case VectorOp::ieq: return truth(hn::Eq(i, j));
    case VectorOp::ine: return truth(hn::Not(hn::Eq(i, j)));
    case VectorOp::ilt: return truth(hn::Lt(i, j));
    case VectorOp::ile: return truth(hn::Not(hn::Gt(i, j)));
    default: return a;
  }
}

HWY_INLINE Floats load(const Lanes& lanes, ptrdiff_t row, size_t column) {
  const float* start = static_cast<const float*>(lanes.data) + row * lanes.row_stride;
  if (!lanes.repeated) return hn::LoadU(FloatTag(), start + column);
  float value = 0;
  std::memcpy(&value, start, sizeof(value));
  return splat(value);
}

template <VectorOp op>
void map(size_t rows, size_t columns, const Lanes& result, const Lanes* sources) {
  constexpr int count = isa::traits_of(op).sources;
  const Lanes first = sources[0];
  const Lanes second = sources[count > 1 ? 1 : 0];
  const Lanes third = sources[count > 2 ? 2 : 0];
  for (ptrdiff_t row = 0; row < static_cast<ptrdiff_t>(rows); ++row) {
    float* to = static_cast<float*>(result.data) + row * result.row_stride;
    for (size_t column = 0; column < columns; column += hn::Lanes(FloatTag())) {
      const Floats a = load(first, row, column);
      const Floats b = count > 1 ? load(second, row, column) : a;
      const Floats c = count > 2 ? load(third, row, column) : a;
      store_up_to(apply<op>(a, b, c), to + column, columns - column);
    }
  }
}

template <isa::ElementType type>
constexpr VectorKernels::Widen widening_of() {
  if constexpr (isa::format_of(type).is_narrow_float() || type == isa::ElementType::i8) return widen_elements<type>;
  return nullptr;
}

template <isa::ElementType type>
constexpr VectorKernels::Narrow narrowing_of() {
  if constexpr (isa::format_of(type).is_narrow_float()) return narrow_elements<type>;
  return nullptr;
}

template <size_t... ops, uint8_t... types>
constexpr VectorKernels make_kernels(std::index_sequence<ops...>, std::integer_sequence<uint8_t, types...>) {
  return {{map<static_cast<VectorOp>(ops)>...},
          {widening_of<isa::ElementType{types}>()...},
          {narrowing_of<isa::ElementType{types}>()...}};
}

const VectorKernels* target_kernels() {
  static constexpr VectorKernels kernels = make_kernels(std::make_index_sequence<isa::vector_op_count>(),
                                                        std::make_integer_sequence<uint8_t, isa::element_type_count>());
  return &kernels;
}

}  // namespace
}  // namespace ipusim::sim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ipusim::sim {

HWY_EXPORT(target_kernels);

const VectorKernels& vector_kernels() { return *HWY_DYNAMIC_DISPATCH(target_kernels)(); }

}  // namespace ipusim::sim
#endif
