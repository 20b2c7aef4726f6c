#pragma once

#include <stdint.h>

#include "spec/isa/vector.hpp"

namespace ipusim::isa {

/// The code of a MatrixForm in instructions, in requests to an RTL block and in recordings.
enum class MatrixPrecision : uint8_t { f32, mixed, f16 };

/// The rates and sizes of a machine's matrix unit, which are the `matrix` keys of docs/machines.md.
struct MatrixUnit {
  int64_t macs_f32, macs_f16, macs_mixed, start_issues, weight_bytes_per_cycle, depth_bytes, columns;
  int64_t sum_bytes, launch_issues, block_issues, line_issues, few_taps, few_channels, few_sum_bytes;
};

/// A pair of formats that the matrix unit works in. Sums are float32 inside the unit, and are rounded to their own
/// format whenever they are stored.
struct MatrixForm {
  MatrixPrecision code;
  DataType operands;
  DataType sums;
  /// The machine's number of multiply-adds in one issue slot.
  int64_t MatrixUnit::*rate;
};

// In the order of MatrixPrecision.
inline constexpr MatrixForm matrix_forms[] = {
    {MatrixPrecision::f32, DataType::float32, DataType::float32, &MatrixUnit::macs_f32},
    {MatrixPrecision::mixed, DataType::float16, DataType::float32, &MatrixUnit::macs_mixed},
    {MatrixPrecision::f16, DataType::float16, DataType::float16, &MatrixUnit::macs_f16},
};
constexpr uint8_t matrix_form_count = sizeof(matrix_forms) / sizeof(matrix_forms[0]);

/// A code from tile memory or a file is first checked against `matrix_form_count`.
constexpr const MatrixForm& form_of(MatrixPrecision code) { return matrix_forms[static_cast<uint8_t>(code)]; }

/// Returns null if the unit has no such form.
constexpr const MatrixForm* find_matrix_form(DataType operands, DataType sums) {
  for (const MatrixForm& form : matrix_forms) {
    if (form.operands == operands && form.sums == sums) return &form;
  }
  return nullptr;
}

constexpr int32_t operand_size(MatrixPrecision code) { return format_of(form_of(code).operands).bytes(); }
constexpr int32_t sum_size(MatrixPrecision code) { return format_of(form_of(code).sums).bytes(); }

/// How the unit goes through a product. That decides its time, and where float16 sums are rounded.
enum MatrixMethod : uint8_t {
  /// All the weights are loaded first, and each sum is stored once. No real unit has room for that.
  whole,
  /// The unit holds one block of weights, streams the rows past it, and stores their sums before it loads the next. A
  /// block's channels are contiguous in A.
  blocked,
  /// As `blocked`, but a block is a few taps of a filter that slides along a line, with a few channels for each.
  few_channels,
};
constexpr uint8_t matrix_method_count = MatrixMethod::few_channels + 1;

/// What the matrix instruction reads from tile memory: C (+)= A * B, by fused multiply-adds in ascending k.
///
/// B (depth x columns) and C (rows x columns) are dense and row-major. A's rows come in lines and its depth in
/// segments, so that it can be a window sliding over an image:
///   A[r][k] = a[r / line_rows * line_stride + r % line_rows * row_stride
///               + k / segment_depth * segment_stride + k % segment_depth]
/// with strides in elements. C may not overlap A or B. Only the method `whole` can be sliced by columns.
struct MatrixOperation {
  MatrixPrecision precision;
  uint8_t accumulate;
  SliceAxis slice_axis;
  /// A MatrixMethod.
  uint8_t method;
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

/// What follows a MatrixOperation in memory, unless its method is `whole`. It gives A three more axes, so that one
/// instruction covers a convolution over a batch of images, and loads each weight once:
///   - The lines come in planes of `plane_rows` rows.
///   - A segment has `taps` runs of `segment_depth` channels.
///   - There are `groups` products. Their Bs follow one another in memory, and so do their Cs.
/// For group g, row r = p * plane_rows + q, and k = (s * taps + t) * segment_depth + i:
///   A[r][k] = a[g * group_stride + p * plane_stride + q / line_rows * line_stride + q % line_rows * row_stride
///               + s * segment_stride + t * tap_stride + i]
/// A sum takes its blocks in the order of segments, taps and channels, and goes in ascending k within each block.
struct MatrixExtension {
  uint32_t plane_rows;
  uint32_t plane_stride;
  uint32_t taps;
  uint32_t tap_stride;
  uint32_t groups;
  uint32_t group_stride;
};

}  // namespace ipusim::isa
