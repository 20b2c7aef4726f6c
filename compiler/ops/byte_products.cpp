#include "compiler/ops/byte_products.hpp"

#include <algorithm>

#include "compiler/graph/placement.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/math.hpp"

namespace ipusim::compiler {
namespace {

/// So many products of at most 255 * 255 sum to less than 2^24, below which a float32 is exact.
constexpr int64_t exact_terms = 256;

/// About half of `extent`, in whole chunks.
int64_t cut_of(int64_t extent, int64_t chunk) { return ceil_div(extent, chunk) / 2 * chunk; }

Tensor convolve_in_parts(Tensor x, Tensor weights, const WindowGeometry& geometry, int64_t groups) {
  const Shape terms = part_of(weights.shape(), 1);
  if (element_count(terms) <= exact_terms) return cast(convolution(x, weights, geometry, groups), DataType::int32);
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
    return convolve_in_parts(input, slice(weights, static_cast<int64_t>(index) + 1, start, stop), window, groups);
  };
  const int64_t cut = cut_of(extent, std::max<int64_t>(exact_terms / (element_count(terms) / extent), 1));
  const Tensor first = part(0, cut);
  return first + part(cut, extent);
}

}  // namespace

Tensor byte_matmul(Tensor a, Tensor b) {
  const Directed exact(a.graph(), &Directives::half_partials, false);
  const int64_t terms = extent_of(a, -1);
  const int64_t rows = b.rank() == 1 ? -1 : -2;
  if (terms <= exact_terms || extent_of(b, rows) != terms) return cast(matmul(a, b), DataType::int32);
  const int64_t cut = cut_of(terms, exact_terms);
  const Tensor first = byte_matmul(slice(a, -1, 0, cut), slice(b, rows, 0, cut));
  return first + byte_matmul(slice(a, -1, cut, terms), slice(b, rows, cut, terms));
}

Tensor byte_convolution(Tensor x, Tensor weights, const WindowGeometry& geometry, int64_t groups) {
  const Directed exact(x.graph(), &Directives::half_partials, false);
  // The whole convolution checks the operands. Its value is not used, so it never reaches the device.
  convolution(x, weights, geometry, groups);
  return convolve_in_parts(x, weights, geometry, groups);
}

}  // namespace ipusim::compiler
