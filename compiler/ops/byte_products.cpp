#include "compiler/ops/byte_products.hpp"

#include <algorithm>
#include <bit>

#include "compiler/graph/placement.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/ops/quantized.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

/// Differences of bytes are exact in float16, and so are their products in the matrix unit's float32 sums.
Tensor as_halves(const Bytes& x) {
  for (const Tensor& part : {x.codes, x.zero_points}) {
    if (part && part.dtype() != DataType::int8 && part.dtype() != DataType::uint8)
      throw InputError("quantised values must be int8 or uint8, not {}", name_of(part.dtype()));
  }
  return dequantized({.codes = x.codes, .zero_points = x.zero_points}, DataType::float16);
}

/// The largest magnitude that a result of `as_halves` can have.
int64_t largest_of(Tensor halves, const Bytes& x) {
  const auto* op = halves.node().as<Dequantize>();
  const auto span = [](const NumberFormat& a, const NumberFormat& b) { return a.largest() - b.lowest(); };
  const NumberFormat& codes = format_of(x.codes.dtype());
  if (!x.zero_points || (op != nullptr && !op->coding.shifted))
    return static_cast<int64_t>(std::max(codes.largest(), -codes.lowest()));
  const NumberFormat& zeros = format_of(x.zero_points.dtype());
  return static_cast<int64_t>(std::max(span(codes, zeros), span(zeros, codes)));
}

/// So many products sum to at most 2^24, up to which float32 holds every whole number.
int64_t exact_terms(int64_t largest_a, int64_t largest_b) { return (int64_t{1} << 24) / (largest_a * largest_b); }

/// About half of `extent`, in whole chunks.
int64_t cut_of(int64_t extent, int64_t chunk) { return ceil_div(extent, chunk) / 2 * chunk; }

/// One product for equal parts of the sums, along a new first axis. The weights then stay one tensor, which the product
/// lays out.
Tensor multiply_equal_parts(Tensor a, Tensor b, int64_t parts) {
  const size_t rank = std::max(a.rank(), b.rank());
  const auto split = [&](Tensor x, size_t axis) {
    const Shape shape = joined({Shape(rank - x.rank(), 1), x.shape()});
    const Shape finer = joined({part_of(shape, 0, axis), {parts, shape[axis] / parts}, part_of(shape, axis + 1)});
    return move_axis(reshape(x, finer), static_cast<int64_t>(axis), 0);
  };
  const Tensor sums = cast(matmul_sums(split(a, rank - 1), split(b, rank - 2)), DataType::int32);
  return squeeze(reduce(sums, ScalarOp::add, {0}), {0});
}

Tensor multiply_in_parts(Tensor a, Tensor b, int64_t most_terms) {
  const int64_t terms = extent_of(a, -1);
  const int64_t rows = b.rank() == 1 ? -1 : -2;
  if (terms <= most_terms || extent_of(b, rows) != terms) return cast(matmul_sums(a, b), DataType::int32);
  const int64_t fewest = ceil_div(terms, most_terms);
  for (int64_t parts = fewest; parts <= 2 * fewest && a.rank() > 1 && b.rank() > 1; ++parts) {
    if (terms % parts == 0) return multiply_equal_parts(a, b, parts);
  }
  const int64_t cut = cut_of(terms, most_terms);
  const Tensor first = multiply_in_parts(slice(a, -1, 0, cut), slice(b, rows, 0, cut), most_terms);
  return first + multiply_in_parts(slice(a, -1, cut, terms), slice(b, rows, cut, terms), most_terms);
}

Tensor convolve_in_parts(Tensor x, Tensor weights, const WindowGeometry& geometry, int64_t groups, int64_t most_terms) {
  const Shape terms = part_of(weights.shape(), 1);
  if (element_count(terms) <= most_terms) return cast(convolution_sums(x, weights, geometry, groups), DataType::int32);
  const auto index =
      static_cast<size_t>(std::find_if(terms.begin(), terms.end(), [](int64_t n) { return n > 1; }) - terms.begin());
  const int64_t extent = terms[index];
  const auto part = [&](int64_t start, int64_t stop) {
    Tensor input = x;
    WindowGeometry window = geometry;
    if (index == 0) {
      const Shape space = part_of(x.shape(), 2);
      input = slice(reshape(x, joined({{x.shape()[0], groups, extent}, space})), 2, start, stop);
      input = reshape(input, joined({{x.shape()[0], groups * (stop - start)}, space}));
    } else {
      window.before[index - 1] -= start * window.dilations[index - 1];
      window.after[index - 1] -= (extent - stop) * window.dilations[index - 1];
    }
    return convolve_in_parts(input, slice(weights, static_cast<int64_t>(index) + 1, start, stop), window, groups,
                             most_terms);
  };
  int64_t chunk = std::max<int64_t>(most_terms / (element_count(terms) / extent), 1);
  // The matrix unit takes channels in blocks, whose sizes are powers of two.
  chunk = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(chunk)));
  const int64_t cut = cut_of(extent, chunk);
  const Tensor first = part(0, cut);
  return first + part(cut, extent);
}

Tensor convolve_exactly(Tensor x, Tensor weights, const WindowGeometry& geometry, int64_t groups, int64_t most_terms) {
  const Directed exact(x.graph(), &Directives::half_partials, false);
  // The whole convolution checks the operands. Its value is not used, so it never reaches the device.
  convolution(x, weights, geometry, groups);
  return convolve_in_parts(x, weights, geometry, groups, most_terms);
}

}  // namespace

Tensor byte_matmul(const Bytes& a, const Bytes& b) {
  const Directed exact(a.codes.graph(), &Directives::half_partials, false);
  const Tensor left = as_halves(a);
  const Tensor right = as_halves(b);
  return multiply_in_parts(left, right, exact_terms(largest_of(left, a), largest_of(right, b)));
}

Tensor byte_convolution(const Bytes& x, const Bytes& weights, const WindowGeometry& geometry, int64_t groups) {
  const Tensor images = as_halves(x);
  const Tensor filters = as_halves(weights);
  return convolve_exactly(images, filters, geometry, groups,
                          exact_terms(largest_of(images, x), largest_of(filters, weights)));
}

Tensor byte_matmul(Tensor a, Tensor b) {
  const Directed exact(a.graph(), &Directives::half_partials, false);
  return multiply_in_parts(a, b, exact_terms(UINT8_MAX, UINT8_MAX));
}

Tensor byte_convolution(Tensor x, Tensor weights, const WindowGeometry& geometry, int64_t groups) {
  return convolve_exactly(x, weights, geometry, groups, exact_terms(UINT8_MAX, UINT8_MAX));
}

}  // namespace ipusim::compiler
