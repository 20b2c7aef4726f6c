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
  /// The columns of the whole operation. All its weights are loaded before any slice begins.
  uint32_t weight_columns = 0;
  std::vector<uint32_t> a, b, c;
};

}  // namespace ipusim::blocks
