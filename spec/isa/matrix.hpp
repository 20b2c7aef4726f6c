#pragma once

/// @file
/// The number formats of the tile's matrix unit, and the layout of its descriptors in tile memory.

#include <stdint.h>

#include "spec/isa/vector.hpp"

namespace ipusim::isa {

/// The code of a MatrixForm in instructions, in requests to an RTL block and in recordings. Where a name has two
/// formats, they are A's and B's. One that ends in `mixed` has float32 sums where its twin has float16 ones.
enum class MatrixPrecision : uint8_t {
  // clang-format off
  f32, mixed, f16, bf16,
  e4m3, e5m2, e4m3_e5m2, e5m2_e4m3, e4m3_mixed, e5m2_mixed, e4m3_e5m2_mixed, e5m2_e4m3_mixed,
  f16_i8, f16_i8_mixed, bf16_i8, f32_i8, f16_i4, f16_i4_mixed, bf16_i4, f32_i4,
  // clang-format on
};

/// The rates and sizes of a machine's matrix unit, which are the `matrix` keys of docs/machines.md.
struct MatrixUnit {
  int64_t macs_f32, macs_f16, macs_mixed, start_issues, weight_bytes_per_cycle, depth_bytes, columns;
  int64_t sum_bytes, launch_issues, block_issues, line_issues, few_taps, few_channels, few_sum_bytes;
  /// A rate of 0 means that the unit lacks those forms.
  int64_t macs_bf16, macs_fp8, macs_int8, macs_int4;
};

/// The formats that the matrix unit works in for one instruction. Sums are float32 inside the unit, and are rounded to
/// their own format whenever they are stored.
struct MatrixForm {
  MatrixPrecision code;
  /// The format of A, whose rows stream past the weights.
  DataType operands;
  /// The format of B. Weights of int4 are packed.
  DataType weights;
  DataType sums;
  /// The machine key that gives the rate.
  int64_t MatrixUnit::*key;
  /// How many times the key's rate is halved. A key that several forms share is the rate with float16 sums. As among
  /// the float16 and float32 forms, float32 sums halve it, and so do float32 operands.
  int32_t halvings = 0;

  /// The multiply-adds in one issue slot, or 0 if the unit lacks the form.
  [[nodiscard]] constexpr int64_t rate(const MatrixUnit& unit) const {
    return (unit.*key + (1 << halvings) - 1) >> halvings;
  }
  /// Whether its products may be scaled; see MatrixExtension.
  [[nodiscard]] constexpr bool takes_scale() const { return format_of(weights).bits <= 8; }
};

namespace form_table {

using enum DataType;
using P = MatrixPrecision;
using U = MatrixUnit;

// In the order of MatrixPrecision.
// clang-format off
inline constexpr MatrixForm matrix_forms[] = {
  // code              operands     weights      sums     key             halvings
  {P::f32,             float32,     float32,     float32, &U::macs_f32},
  {P::mixed,           float16,     float16,     float32, &U::macs_mixed},
  {P::f16,             float16,     float16,     float16, &U::macs_f16},
  {P::bf16,            bfloat16,    bfloat16,    float32, &U::macs_bf16},
  {P::e4m3,            float8_e4m3, float8_e4m3, float16, &U::macs_fp8},
  {P::e5m2,            float8_e5m2, float8_e5m2, float16, &U::macs_fp8},
  {P::e4m3_e5m2,       float8_e4m3, float8_e5m2, float16, &U::macs_fp8},
  {P::e5m2_e4m3,       float8_e5m2, float8_e4m3, float16, &U::macs_fp8},
  {P::e4m3_mixed,      float8_e4m3, float8_e4m3, float32, &U::macs_fp8,   1},
  {P::e5m2_mixed,      float8_e5m2, float8_e5m2, float32, &U::macs_fp8,   1},
  {P::e4m3_e5m2_mixed, float8_e4m3, float8_e5m2, float32, &U::macs_fp8,   1},
  {P::e5m2_e4m3_mixed, float8_e5m2, float8_e4m3, float32, &U::macs_fp8,   1},
  {P::f16_i8,          float16,     int8,        float16, &U::macs_int8},
  {P::f16_i8_mixed,    float16,     int8,        float32, &U::macs_int8,  1},
  {P::bf16_i8,         bfloat16,    int8,        float32, &U::macs_int8,  1},
  {P::f32_i8,          float32,     int8,        float32, &U::macs_int8,  2},
  {P::f16_i4,          float16,     int4,        float16, &U::macs_int4},
  {P::f16_i4_mixed,    float16,     int4,        float32, &U::macs_int4,  1},
  {P::bf16_i4,         bfloat16,    int4,        float32, &U::macs_int4,  1},
  {P::f32_i4,          float32,     int4,        float32, &U::macs_int4,  2},
};
// clang-format on

}  // namespace form_table

using form_table::matrix_forms;
constexpr uint8_t matrix_form_count = sizeof(matrix_forms) / sizeof(matrix_forms[0]);
/// Every machine has this many of the forms, from the first. Only those go to an RTL block, a plug-in or a recording.
constexpr uint8_t basic_matrix_form_count = static_cast<uint8_t>(MatrixPrecision::f16) + 1;

/// Returns the form that a code names. Check a code from tile memory or a file against `matrix_form_count` first.
constexpr const MatrixForm& form_of(MatrixPrecision code) { return matrix_forms[static_cast<uint8_t>(code)]; }
/// Returns whether every machine has this form.
constexpr bool is_basic(MatrixPrecision code) { return static_cast<uint8_t>(code) < basic_matrix_form_count; }

/// Returns null if the instruction set has no such form. A machine may lack one that it has.
constexpr const MatrixForm* find_matrix_form(DataType operands, DataType weights, DataType sums) {
  for (const MatrixForm& form : matrix_forms) {
    if (form.operands == operands && form.weights == weights && form.sums == sums) return &form;
  }
  return nullptr;
}
constexpr const MatrixForm* find_matrix_form(DataType operands, DataType sums) {
  return find_matrix_form(operands, operands, sums);
}
/// Returns null if this unit has no such form.
constexpr const MatrixForm* find_matrix_form(const MatrixUnit& unit, DataType operands, DataType weights,
                                             DataType sums) {
  const MatrixForm* form = find_matrix_form(operands, weights, sums);
  return form != nullptr && form->rate(unit) > 0 ? form : nullptr;
}

/// Returns the bytes of one element of A.
constexpr int32_t operand_size(MatrixPrecision code) { return format_of(form_of(code).operands).bytes(); }
/// Returns the bytes of one element of C.
constexpr int32_t sum_size(MatrixPrecision code) { return format_of(form_of(code).sums).bytes(); }
/// Returns the bytes that hold `count` consecutive weights.
constexpr int64_t weight_bytes(MatrixPrecision code, int64_t count) {
  return (count * format_of(form_of(code).weights).bits + 7) >> 3;
}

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
///
///     A[r][k] = a[r / line_rows * line_stride + r % line_rows * row_stride
///                 + k / segment_depth * segment_stride + k % segment_depth]
///
/// with strides in elements. C may not overlap A or B. Only the method `whole` can be sliced by columns.
///
/// A B of int4 is packed along the depth: B[k][n] is in byte [k / 2][n], in the low bits if k is even. `segment_depth`
/// must then be even.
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
///
/// For group g, row r = p * plane_rows + q, and k = (s * taps + t) * segment_depth + i:
///
///     A[r][k] = a[g * group_stride + p * plane_stride + q / line_rows * line_stride + q % line_rows * row_stride
///                 + s * segment_stride + t * tap_stride + i]
///
/// A sum takes its blocks in the order of segments, taps and channels, and goes in ascending k within each block.
struct MatrixExtension {
  uint32_t plane_rows;
  uint32_t plane_stride;
  uint32_t taps : 23;
  /// Whether a WeightScales follows in memory. This and `exponent` must be 0 unless the form takes a scale.
  uint32_t has_weight_scales : 1;
  /// Each product is multiplied by 2 to this power before it is added to a sum. What C held is not scaled.
  int32_t exponent : 8;
  uint32_t tap_stride;
  uint32_t groups;
  uint32_t group_stride;
};
static_assert(sizeof(MatrixExtension) == 24);

/// The largest magnitude of MatrixExtension::exponent.
constexpr int32_t max_matrix_exponent = 64;

/// As the unit loads a block, it multiplies each weight by a scale, in float32. The scales are a dense matrix with B's
/// columns. With g, s, t and i as in MatrixExtension, a weight's scale is in the row
///
///     ((g * segments + s) * taps + t) * ceil(segment_depth / channels) + i / channels
///
/// C may not overlap the scales.
struct WeightScales {
  uint32_t address;
  /// The number of neighbouring weights along the depth that share a scale. It is at least 1.
  uint32_t channels;
  /// A float format.
  ElementType type;
  uint8_t unused[3];
};
static_assert(sizeof(WeightScales) == 12);

}  // namespace ipusim::isa
