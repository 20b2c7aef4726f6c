#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "spec/isa/vector.hpp"

namespace ipusim::sim {

/// Rows of 32-bit lanes in host memory. Kernels may read, but never write, 64 bytes past a row.
struct Lanes {
  void* data;
  /// In lanes.
  ptrdiff_t row_stride;
  /// One value stands for the whole of each row.
  bool repeated;
};

/// Steps of a product's depth that are contiguous in a row of A, and consecutive rows of B.
struct DepthRun {
  size_t a_offset, b_row, count;
  /// The sums are rounded to their format after this run, as they are when they pass through memory.
  bool rounds;
};

/// C (+)= A * B in fp32, taking the runs of the depth in order. A's row r starts at `a_rows[r]`. Strides are in
/// elements.
struct MatrixProduct {
  const float* const* a_rows;
  const float* b;
  float* c;
  size_t rows, columns, b_stride, c_stride;
  std::span<const DepthRun> runs;
  DataType sums;
  bool accumulate;
};

/// The units' arithmetic for one host instruction set. All sets give the same bits.
struct VectorKernels {
  using Map = void (*)(size_t rows, size_t columns, const Lanes& result, const Lanes* sources);
  using Widen = void (*)(const std::byte* from, float* to, size_t count);
  using Narrow = void (*)(const float* from, std::byte* to, size_t count);

  /// Indexed by VectorOp. That of `random` is not used.
  std::array<Map, isa::vector_op_count> map;
  /// Indexed by ElementType, these convert contiguous elements as decode_float and encode_float do. Every narrow float
  /// has both, and i8 can be widened. The others are null.
  std::array<Widen, isa::element_type_count> widen;
  std::array<Narrow, isa::element_type_count> narrow;
};

/// These use the best instruction set that the host has, or the one that a test has made Highway choose.
const VectorKernels& vector_kernels();
void multiply(const MatrixProduct& product);

}  // namespace ipusim::sim
