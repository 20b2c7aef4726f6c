#pragma once

/// @file
/// The operations of the tile's vector unit, and the layout of their descriptors in tile memory.

#include <stdint.h>

#include "spec/formats.hpp"

namespace ipusim::isa {

/// Sources are converted to the operation's domain (fp32 for f..., int32 for i...), and its result to the result's
/// type. Comparisons give the integer 0 or 1.
enum class VectorOp : uint8_t {
  // clang-format off
  fmove, fneg, fabs, ffloor, fceil, fround, fsqrt, fexp, flog, ftanh,
  fadd, fsub, fmul, fdiv, fmin, fmax, fmadd, fselect, feq, fne, flt, fle,
  imove, iadd, isub, imul, idiv, irem, imin, imax, iand, ior, ixor, ishl, ishr, iselect, ieq, ine, ilt, ile,
  random, flogistic,
  // clang-format on
};
constexpr uint8_t vector_op_count = static_cast<uint8_t>(VectorOp::flogistic) + 1;

/// The fixed properties of a VectorOp, which `traits_of` returns.
struct VectorOpTraits {
  const char* name;
  uint8_t sources;
  /// A slow operation takes `vector.function_issues` issue slots for each group of lanes, where others take one.
  bool slow = false;
  bool reduces = false;
  bool compares = false;
  /// A slow operation that has a quicker form for float16; see the flag `half_function`.
  bool has_half_form = false;

  [[nodiscard]] constexpr bool float_sources() const { return name[0] == 'f'; }
  [[nodiscard]] constexpr bool float_result() const { return float_sources() && !compares; }
};

// In the order of VectorOp.
inline constexpr VectorOpTraits vector_op_traits[vector_op_count] = {
    {"fmove", 1},
    {"fneg", 1},
    {"fabs", 1},
    {"ffloor", 1},
    {"fceil", 1},
    {"fround", 1},
    {.name = "fsqrt", .sources = 1, .slow = true},
    {.name = "fexp", .sources = 1, .slow = true, .has_half_form = true},
    {.name = "flog", .sources = 1, .slow = true, .has_half_form = true},
    {.name = "ftanh", .sources = 1, .slow = true, .has_half_form = true},
    {.name = "fadd", .sources = 2, .reduces = true},
    {"fsub", 2},
    {.name = "fmul", .sources = 2, .reduces = true},
    {.name = "fdiv", .sources = 2, .slow = true},
    {.name = "fmin", .sources = 2, .reduces = true},
    {.name = "fmax", .sources = 2, .reduces = true},
    {"fmadd", 3},
    {"fselect", 3},
    {.name = "feq", .sources = 2, .compares = true},
    {.name = "fne", .sources = 2, .compares = true},
    {.name = "flt", .sources = 2, .compares = true},
    {.name = "fle", .sources = 2, .compares = true},
    {"imove", 1},
    {.name = "iadd", .sources = 2, .reduces = true},
    {"isub", 2},
    {.name = "imul", .sources = 2, .reduces = true},
    {.name = "idiv", .sources = 2, .slow = true},
    {.name = "irem", .sources = 2, .slow = true},
    {.name = "imin", .sources = 2, .reduces = true},
    {.name = "imax", .sources = 2, .reduces = true},
    {"iand", 2},
    {.name = "ior", .sources = 2, .reduces = true},
    {"ixor", 2},
    {"ishl", 2},
    {"ishr", 2},
    {"iselect", 3},
    {.name = "ieq", .sources = 2, .compares = true},
    {.name = "ine", .sources = 2, .compares = true},
    {.name = "ilt", .sources = 2, .compares = true},
    {.name = "ile", .sources = 2, .compares = true},
    {"random", 0},
    {.name = "flogistic", .sources = 1, .slow = true, .has_half_form = true},
};

constexpr const VectorOpTraits& traits_of(VectorOp op) { return vector_op_traits[static_cast<uint8_t>(op)]; }

/// Whether an operation works element by element, or reduces along an axis.
enum class VectorForm : uint8_t {
  map,             ///< result[r][c] = op(sources[r][c])
  reduce_rows,     ///< result[r][0] = op over c of source 0, in `reduction_lanes` interleaved parts joined pairwise
  reduce_columns,  ///< result[0][c] = op over r of source 0, in ascending r
};
constexpr int32_t reduction_lanes = 16;

/// The axis along which an instruction's slice counts. Slices let the workers share one operation.
enum class SliceAxis : uint8_t { rows, columns };

/// A source or the result of a vector operation: a strided matrix in tile memory, or an immediate.
struct VectorOperand {
  /// For an immediate, the value itself, in the operation's domain. An operand of i4 starts in the low bits of a byte.
  uint32_t address;
  /// Strides are in elements. Zero repeats an element.
  int32_t row_stride;
  int16_t column_stride;
  ElementType type;
  uint8_t immediate;
};

/// The bits of VectorOperation::flags.
enum VectorFlag : uint8_t {
  stochastic = 1,  ///< Rounds narrow floats up or down at random, in proportion to their distance.
  quiet = 2,       ///< Raises no floating-point trap.
  /// Faults if an exact sum, difference, product, quotient, left shift or conversion from a float does not fit in
  /// int32.
  checks_overflow = 4,
  /// Faults if the divisor of `idiv` or `irem` is zero.
  checks_divisor = 8,
  /// If the source and the result are float16, an operation that has a form for them takes
  /// `vector.half_function_issues` in place of `vector.function_issues`. The result is the same.
  half_function = 16,
  /// A result that is stored as a narrow float is first clamped to that format's finite range, so it cannot overflow.
  /// Infinities are clamped too, and a NaN stays a NaN.
  saturates = 32,
};

/// The source whose `address` holds a label for the fault of a failed check. It is free for that, because no operation
/// that can fail a check has three sources.
constexpr int32_t label_source = 2;

/// What the vector instruction reads from tile memory.
struct VectorOperation {
  VectorOp op;
  VectorForm form;
  SliceAxis slice_axis;
  /// Any of the VectorFlag bits.
  uint8_t flags;
  uint32_t rows;
  uint32_t columns;
  VectorOperand result;
  VectorOperand sources[3];
};
static_assert(sizeof(VectorOperation) == 60);

/// The most elements in one operation.
constexpr int64_t max_vector_elements = int64_t{1} << 24;

}  // namespace ipusim::isa
