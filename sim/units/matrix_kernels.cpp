#include <algorithm>

#include "sim/units/kernels.hpp"
#include "spec/float_bits.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sim/units/matrix_kernels.cpp"
#include <hwy/foreach_target.h>

#include "sim/units/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ipusim::sim::HWY_NAMESPACE {
namespace {

/// `rows` x `vectors` sums stay in registers while k runs. Six by two fills AVX2's sixteen.
template <size_t rows, size_t vectors>
void multiply_block(const MatrixProduct& product, size_t row, size_t column) {
  const FloatTag tag;
  const size_t lanes = hn::Lanes(tag);
  float* const c = product.c + row * product.c_stride + column;
  const float* a[rows];
  Floats sums[rows * vectors];
  // Lanes beyond the last column hold whatever follows in memory. That is often an address, which reads as a subnormal
  // number and slows a multiplication down many times. Only rows of B that are shorter than a vector meet it often.
  const size_t columns_left = product.columns - column;
  const auto within = hn::FirstN(tag, std::min(columns_left - (vectors - 1) * lanes, lanes));
#pragma GCC unroll 12
  for (size_t i = 0; i < rows * vectors; ++i) {
    a[i / vectors] = product.a_rows[row + i / vectors];
    sums[i] =
        product.accumulate ? hn::LoadU(tag, c + i / vectors * product.c_stride + i % vectors * lanes) : hn::Zero(tag);
    if (i % vectors == vectors - 1) sums[i] = hn::IfThenElseZero(within, sums[i]);
  }

  for (const DepthRun& run : product.runs) {
    const float* b = product.b + run.b_row * product.b_stride + column;
    for (size_t k = run.a_offset; k < run.a_offset + run.count; ++k, b += product.b_stride) {
#pragma GCC unroll 12
      for (size_t i = 0; i < rows * vectors; ++i) {
        const Floats weights = hn::LoadU(tag, b + i % vectors * lanes);
        sums[i] =
            fused(splat(a[i / vectors][k]), vectors == 1 ? hn::IfThenElseZero(within, weights) : weights, sums[i]);
      }
    }
    if (!native_halves || !run.rounds) continue;
#pragma GCC unroll 12
    for (Floats& sum : sums) sum = hn::PromoteTo(tag, hn::DemoteTo(HalfTag(), sum));
  }

  const size_t stride = product.c_stride;
#pragma GCC unroll 12
  for (size_t i = 0; i < rows * vectors; ++i) {
    const size_t offset = i % vectors * lanes;
    store_up_to(canonical(sums[i]), c + i / vectors * stride + offset, columns_left - offset);
  }
}

template <size_t rows>
void multiply_rows(const MatrixProduct& product, size_t row) {
  const size_t lanes = hn::Lanes(FloatTag());
  size_t column = 0;
  // Few rows need more vectors to hide the multiplier's latency.
  if constexpr (rows <= 2) {
    for (; column + 3 * lanes < product.columns; column += 4 * lanes) multiply_block<rows, 4>(product, row, column);
  }
  if constexpr (rows <= 4) {
    const size_t vectors = (product.columns - std::min(column, product.columns) + lanes - 1) / lanes;
    if (vectors % 2 == 1 && vectors > 1) {
      multiply_block<rows, 3>(product, row, column);
      column += 3 * lanes;
    }
  }
  for (; column + lanes < product.columns; column += 2 * lanes) multiply_block<rows, 2>(product, row, column);
  if (column < product.columns) multiply_block<rows, 1>(product, row, column);
}

/// Any run that rounds does so to float16, which the host must have.
void multiply_in_registers(const MatrixProduct& product) {
  constexpr size_t most = 6;
  for (size_t row = 0; row < product.rows;) {
    // The last two blocks are evened out, since a thin one cannot hide the multiplier's latency.
    const size_t left = product.rows - row;
    const size_t rows = left <= most ? left : std::min(most, (left + 1) / 2);
    switch (rows) {
      case 1: multiply_rows<1>(product, row); break;
      case 2: multiply_rows<2>(product, row); break;
      case 3: multiply_rows<3>(product, row); break;
      case 4: multiply_rows<4>(product, row); break;
      case 5: multiply_rows<5>(product, row); break;
      default: multiply_rows<most>(product, row);
    }
    row += rows;
  }
}

/// For a format that the host cannot round to, the sums go through memory after each run.
void multiply_run_by_run(const MatrixProduct& product) {
  const NumberFormat& format = format_of(product.sums);
  MatrixProduct part = product;
  for (const DepthRun& run : product.runs) {
    const DepthRun unrounded{run.a_offset, run.b_row, run.count, false};
    part.runs = {&unrounded, 1};
    multiply_in_registers(part);
    part.accumulate = true;
    for (size_t row = 0; run.rounds && row < product.rows; ++row) {
      for (float& sum : std::span(product.c + row * product.c_stride, product.columns))
        sum = decode_float(format, encode_float(format, sum));
    }
  }
}

void target_multiply(const MatrixProduct& product) {
  if (product.sums == DataType::float32 || (native_halves && product.sums == DataType::float16))
    return multiply_in_registers(product);
  multiply_run_by_run(product);
}

}  // namespace
}  // namespace ipusim::sim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ipusim::sim {

HWY_EXPORT(target_multiply);

void multiply(const MatrixProduct& product) { HWY_DYNAMIC_DISPATCH(target_multiply)(product); }

}  // namespace ipusim::sim
#endif
