#pragma once

#include "sim/blocks/block.hpp"
#include "spec/isa/matrix.hpp"

namespace ipusim::blocks {

/// One slice of a matrix instruction: C (+)= A * B. The time is its issue slots, and the data is the new C.
/// Matrices are dense and row-major, with the bits of one fp32 or fp16 element in each word.
struct AmpRequest {
  static constexpr const char* block = "amp";

  isa::MatrixPrecision precision = isa::MatrixPrecision::f32;
  bool accumulate = false;
  uint32_t rows = 0, columns = 0, depth = 0;
  /// The columns of the whole operation. With the method `whole`, all its weights are loaded before any slice begins.
  uint32_t weight_columns = 0;
  std::vector<uint32_t> a, b, c;

  // A plug-in of version 1 sees only the members above, and only the method `whole`, which uses none of the others.
  isa::MatrixMethod method = isa::MatrixMethod::whole;
  /// Each of `a`, `b` and `c` holds so many matrices, one after another.
  uint32_t groups = 1;
  /// The depth is a whole number of segments, which each have `taps` runs of `channels`.
  uint32_t taps = 1, channels = 1;
  /// The rows in a line, and the taps that the filter moves from one to the next, or 0 if rows share no input. They
  /// affect only the time.
  uint32_t line_rows = 1, row_taps = 0;
};

}  // namespace ipusim::blocks
