#pragma once

#include <stdint.h>

#include "spec/isa/vector.hpp"

namespace ipusim::isa {

enum class MatrixPrecision : uint8_t {
  f32,    ///< fp32 operands and sums
  mixed,  ///< fp16 operands, fp32 sums
  f16,    ///< fp16 operands; sums are fp32 within the instruction and round to fp16 once, at its end
};

constexpr int32_t operand_size(MatrixPrecision precision) { return precision == MatrixPrecision::f32 ? 4 : 2; }
constexpr int32_t sum_size(MatrixPrecision precision) { return precision == MatrixPrecision::f16 ? 2 : 4; }

/// What the matrix instruction reads from tile memory: C (+)= A * B, by fused multiply-adds in ascending k.
///
/// B (depth x columns) and C (rows x columns) are dense and row-major. A's rows come in lines and its depth in
/// segments, so that it can be a window sliding over an image:
///   A[r][k] = a[r / line_rows * line_stride + r % line_rows * row_stride
///               + k / segment_depth * segment_stride + k % segment_depth]
/// with strides in elements. C may not overlap A or B.
struct MatrixOperation {
  MatrixPrecision precision;
  uint8_t accumulate;
  SliceAxis slice_axis;
  uint8_t reserved;
  uint32_t a;
  uint32_t b;
  uint32_t c;
  uint32_t rows;
  uint32_t columns;
  uint32_t line_rows;
  uint32_t row_stride;
  uint32_t line_stride;
  uint32_t segments;
  uint32_t segment_depth;
  uint32_t segment_stride;
};
static_assert(sizeof(MatrixOperation) == 48);

}  // namespace ipusim::isa
