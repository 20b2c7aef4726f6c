#pragma once

/// @file
/// The vector and matrix units, for codelets. Each operation is one instruction of the worker that calls it. Operands
/// whose shapes do not fit stop the device at the line of the call.

#include "firmware/spans.hpp"
#include "firmware/tile.hpp"
#include "spec/program_abi.hpp"

namespace ipusim::tile::unit {

using Op = isa::VectorOp;
using enum isa::VectorOp;

/// A view of a matrix in tile memory. Strides count elements.
template <typename Element>
struct Matrix {
  Element* data;
  uint32_t rows;
  uint32_t columns;
  int32_t row_stride;
  int32_t column_stride;

  Element& operator()(int32_t row, int32_t column) const { return data[row * row_stride + column * column_stride]; }

  [[nodiscard]] Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  [[nodiscard]] Matrix rows_from(uint32_t first, uint32_t count) const {
    return {&(*this)(first, 0), count, columns, row_stride, column_stride};
  }
  /// Returns the worker's share of the rows, which may be none.
  [[nodiscard]] Matrix part(Worker worker) const {
    return rows_from(worker.first(rows), worker.end(rows) - worker.first(rows));
  }
};

/// Views a span as a dense row-major matrix with this number of columns.
template <typename Element>
Matrix<Element> as_rows(Span<Element> span, uint32_t columns) {
  return {span.data, span.size / columns, columns, static_cast<int32_t>(columns), 1};
}

template <typename Element>
Matrix<Element> as_row(Span<Element> span) {
  return {span.data, 1, span.size, 0, 1};
}

template <typename Element>
Matrix<Element> as_column(Span<Element> span) {
  return {span.data, span.size, 1, 1, 0};
}

/// Returns the units' code for a C++ element type.
template <typename Element>
constexpr isa::ElementType type_of() {
  static_assert(
      __is_arithmetic(Element) && sizeof(Element) <= 4 && (sizeof(Element) != 2 || __is_floating_point(Element)),
      "the units work on floats, halves, bools, and 8- or 32-bit integers");
  using enum isa::ElementType;
  if (__is_floating_point(Element)) return sizeof(Element) == 4 ? f32 : f16;
  return sizeof(Element) == 4 ? i32 : __is_signed(Element) ? i8 : u8;
}

/// Stops the device because operands do not fit. Calls are never merged, so that the return address gives the line of
/// the codelet.
[[noreturn, gnu::noinline, clang::nomerge]] inline void refuse_operands() {
  abort(static_cast<uint32_t>(abi::AbortReason::misfit_operands), address_of(__builtin_return_address(0)));
}

/// Stops the device, as `refuse_operands` does, unless `fits` is true.
[[gnu::always_inline]] inline void require(bool fits) {
  if (!fits) refuse_operands();
}

/// Describes an operand of an operation with this shape. A single row or column repeats.
template <Op op, typename Element>
[[gnu::always_inline]] inline isa::VectorOperand operand(const Matrix<Element>& x, uint32_t rows, uint32_t columns) {
  require((x.rows == rows || x.rows == 1) && (x.columns == columns || x.columns == 1));
  const auto column_stride = static_cast<int16_t>(x.column_stride);
  require(column_stride == x.column_stride);
  return {address_of(x.data), x.rows == 1 ? 0 : x.row_stride, x.columns == 1 ? int16_t{0} : column_stride,
          type_of<Element>(), 0};
}

template <Op op, typename Element>
[[gnu::always_inline]] inline isa::VectorOperand operand(const Span<Element>& x, uint32_t rows, uint32_t columns) {
  return operand<op>(as_row(x), rows, columns);
}

template <Op op, typename Number>
requires(__is_arithmetic(Number)) [[gnu::always_inline]] inline isa::VectorOperand
    operand(Number x, uint32_t /*rows*/, uint32_t /*columns*/) {
  if constexpr (isa::traits_of(op).float_sources())
    return {__builtin_bit_cast(uint32_t, static_cast<float>(x)), 0, 0, isa::ElementType::f32, 1};
  return {static_cast<uint32_t>(static_cast<int32_t>(x)), 0, 0, isa::ElementType::i32, 1};
}

/// Issues one vector instruction, for `map` and the reductions. It does nothing for an empty shape.
template <Op op, typename Element, typename... Sources>
[[gnu::always_inline]] inline void start(isa::VectorForm form, uint32_t rows, uint32_t columns,
                                         const Matrix<Element>& result, const Sources&... sources) {
  static_assert(!__is_const(Element), "a result cannot be const");
  if (rows == 0 || columns == 0) return;
  run({op,
       form,
       isa::SliceAxis::rows,
       isa::half_function,
       rows,
       columns,
       operand<op>(result, rows, columns),
       {operand<op>(sources, rows, columns)...}});
}

/// Sets `result` to `op` of the sources, element by element. A source is a Matrix, a Span, which counts as one row, or
/// a number. The result may be one of the sources.
template <Op op, typename Element, typename... Sources>
[[gnu::always_inline]] inline void map(const Matrix<Element>& result, const Sources&... sources) {
  static_assert(sizeof...(Sources) == isa::traits_of(op).sources, "the operation takes another number of sources");
  start<op>(isa::VectorForm::map, result.rows, result.columns, result, sources...);
}

template <Op op, typename Element, typename... Sources>
[[gnu::always_inline]] inline void map(const Span<Element>& result, const Sources&... sources) {
  map<op>(as_row(result), sources...);
}

/// Folds each row of `x` into one element of `result`.
template <Op op, typename Element, typename Source>
[[gnu::always_inline]] inline void reduce_rows(const Span<Element>& result, const Matrix<Source>& x) {
  static_assert(isa::traits_of(op).reduces, "only sums, products, minima, maxima and ior reduce");
  require(result.size == x.rows);
  start<op>(isa::VectorForm::reduce_rows, x.rows, x.columns, as_column(result), x);
}

/// Folds each column of `x` into one element of `result`.
template <Op op, typename Element, typename Source>
[[gnu::always_inline]] inline void reduce_columns(const Span<Element>& result, const Matrix<Source>& x) {
  static_assert(isa::traits_of(op).reduces, "only sums, products, minima, maxima and ior reduce");
  require(result.size == x.columns);
  start<op>(isa::VectorForm::reduce_columns, x.rows, x.columns, as_row(result), x);
}

/// Folds all of a span, which must have an element, in float32 or int32.
template <Op op, typename Source>
[[gnu::always_inline]] inline auto reduce(const Span<Source>& x) {
  require(x.size > 0);
  const auto into = [&](auto total) {
    reduce_rows<op>(Span<decltype(total)>{&total, 1}, as_row(x));
    return total;
  };
  if constexpr (isa::traits_of(op).float_sources()) {
    return into(0.0F);
  } else {
    return into(int32_t{0});
  }
}

/// c = a * b, or with `accumulate` c += a * b. The operands are both floats, or both halves with sums of either type.
/// `b` and `c` must be dense, and each row of `a` contiguous. `c` may not overlap the others.
template <typename Sum, typename A, typename B>
[[gnu::always_inline]] inline void multiply(const Matrix<Sum>& c, const Matrix<A>& a, const Matrix<B>& b,
                                            bool accumulate = false) {
  static_assert(__is_floating_point(A) && __is_same(const A, const B) && __is_floating_point(Sum) &&
                    sizeof(Sum) >= sizeof(A) && sizeof(Sum) <= 4 && !__is_const(Sum),
                "the matrix unit multiplies floats into floats, or halves into halves or floats");
  const auto is_dense = [](const auto& x) {
    return (x.columns == 1 || x.column_stride == 1) && (x.rows <= 1 || x.row_stride == static_cast<int32_t>(x.columns));
  };
  require(c.rows == a.rows && c.columns == b.columns && a.columns == b.rows);
  require(is_dense(b) && is_dense(c) && (a.columns == 1 || a.column_stride == 1) && a.row_stride >= 0);
  if (c.rows == 0 || c.columns == 0) return;
  using enum isa::MatrixPrecision;
  const struct {
    isa::MatrixOperation operation;
    isa::MatrixExtension extension;
  } product = {{.precision = sizeof(A) == 4     ? f32
                             : sizeof(Sum) == 4 ? mixed
                                                : f16,
                .accumulate = accumulate,
                .slice_axis = isa::SliceAxis::rows,
                .method = isa::blocked,
                .a = address_of(a.data),
                .b = address_of(b.data),
                .c = address_of(c.data),
                .rows = c.rows,
                .columns = c.columns,
                .line_rows = c.rows,
                .row_stride = static_cast<uint32_t>(a.row_stride),
                .segments = 1,
                .segment_depth = a.columns},
               {.plane_rows = c.rows, .taps = 1, .groups = 1}};
  run(product.operation);
}

}  // namespace ipusim::tile::unit
