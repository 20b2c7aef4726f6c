// Fourier transforms, as products with a constant matrix, and the windows and filter banks that go with them.

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>

#include "compiler/onnx/rules.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/products.hpp"

namespace ipusim::compiler {
namespace {

using std::numbers::pi;

int64_t known_count(const Call& call, size_t input) {
  constexpr int64_t most = 1 << 24;
  const int64_t count = call.known_scalar(input).integer(0);
  if (count < 1 || count > most) throw InputError("input {} is {}, but must be from 1 to {}", input, count, most);
  return count;
}

void check_table(int64_t rows, int64_t columns) {
  if (rows * columns > Evaluator::max_elements)
    throw InputError("it needs a table of {}x{}, beyond the limit of {} elements", rows, columns,
                     Evaluator::max_elements);
}

/// exp(2 pi i k / n) for each k, exact on the axes.
std::vector<std::complex<double>> roots_of_unity(int64_t n) {
  std::vector<std::complex<double>> roots(n);
  for (int64_t k = 0; k < n; ++k) {
    roots[k] = std::polar(1.0, 2 * pi * static_cast<double>(k) / static_cast<double>(n));
    if (4 * k % n == 0) roots[k] = {std::round(roots[k].real()), std::round(roots[k].imag())};
  }
  return roots;
}

/// Transforms float32 [..., samples, 1 or 2], taken as cut or padded with zeros to `length`. A one-sided transform
/// gives half a spectrum, and its inverse takes one and gives a real signal.
Tensor fourier(Tensor x, int64_t length, bool inverse, bool one_sided) {
  const int64_t parts = extent_of(x, -1);
  if (parts != 1 && parts != 2) throw InputError("the last axis must be 1 for real or 2 for complex numbers");
  if (length < 1 || length > Evaluator::max_elements)
    throw InputError("the length must be from 1 to {}", Evaluator::max_elements);
  const bool to_real = inverse && one_sided;
  const int64_t samples = std::min(extent_of(x, -2), to_real ? length / 2 + 1 : length);
  const Shape result = {one_sided && !inverse ? length / 2 + 1 : length, to_real ? 1 : 2};
  check_table(std::max<int64_t>(samples * parts, 1), element_count(result));
  const auto roots = roots_of_unity(length);
  std::vector<float> table;
  for (int64_t row = 0; row < samples * parts; ++row) {
    const int64_t n = row / parts;
    const double copies = to_real && n > 0 && 2 * n != length ? 2 : 1;
    const std::complex<double> unit = row % parts == 0 ? std::complex(copies, 0.0) : std::complex(0.0, copies);
    for (int64_t k = 0; k < result[0]; ++k) {
      const auto root = roots[n * k % length];
      const auto weight = unit * (inverse ? root : std::conj(root));
      table.push_back(static_cast<float>(weight.real()));
      if (!to_real) table.push_back(static_cast<float>(weight.imag()));
    }
  }
  const Shape batch = part_of(x.shape(), 0, x.rank() - 2);
  const Tensor matrix = x.graph().constant(
      {{DataType::float32, {samples * parts, element_count(result)}}, Blob::owning(std::move(table))});
  const Tensor sums = matmul(reshape(slice(x, -2, 0, samples), {element_count(batch), samples * parts}), matrix);
  return reshape(inverse ? sums / static_cast<double>(length) : sums, joined({batch, result}));
}

Tensor transform(const Call& call) {
  const int64_t axis = call.has(2) ? call.known_scalar(2).integer(0) : call.integer("axis", call.opset() < 20 ? 1 : -2);
  if (checked_axis(axis, call[0].rank()) + 1 == call[0].rank())
    throw InputError("the last axis holds the parts of complex numbers, and cannot be transformed");
  const bool inverse = call.flag("inverse");
  const bool one_sided = call.flag("onesided");
  const int64_t samples = extent_of(call[0], axis);
  const int64_t length = call.has(1) ? known_count(call, 1) : inverse && one_sided ? 2 * (samples - 1) : samples;
  const Tensor result = fourier(move_axis(call.floats(0), axis, -2), length, inverse, one_sided);
  return cast(move_axis(result, -2, axis), call[0].dtype());
}

Tensor short_time_transform(const Call& call) {
  const int64_t samples = call.of_rank(0, 3).shape()[1];
  const int64_t length = call.has(3) ? known_count(call, 3) : call.has(2) ? call[2].elements() : samples;
  Tensor frames = move_axis(windows(move_axis(call.floats(0), 1, 2), {length}, {known_count(call, 1)}, {1}), 1, -1);
  if (call.has(2)) frames = frames * reshape(call.floats(2), {length, 1});
  return cast(fourier(frames, length, false, call.flag("onesided", true)), call[0].dtype());
}

/// a - b cos(t) + c cos(2 t), over one turn.
Tensor cosine_window(const Call& call, double a, double b, double c = 0) {
  const int64_t size = known_count(call, 0);
  const auto period = static_cast<double>(call.flag("periodic", true) ? size : size - 1);
  const Tensor angles = cast(positions(call.graph(), {size}, 0), DataType::float32) * (2 * pi / period);
  const Tensor first = a - b * cosine_within(angles, 2 * pi);
  return cast(c == 0 ? first : first + c * cosine_within(angles * 2, 4 * pi),
              call.type("output_datatype", DataType::float32));
}

Tensor hamming_window(const Call& call) {
  const double alpha = call.opset() < 29 ? 25. / 46 : 0.54;
  return cosine_window(call, call.real("alpha", alpha), call.real("beta", 1 - alpha));
}

Tensor mel_weights(const Call& call) {
  const int64_t bands = known_count(call, 0);
  const int64_t length = known_count(call, 1);
  const auto rate = static_cast<double>(known_count(call, 2));
  check_table(length / 2 + 1, bands);
  const auto mel = [&](size_t input) { return 2595 * std::log10(1 + call.known_scalar(input).real(0) / 700); };
  const double lowest = mel(3);
  const double step = (mel(4) - lowest) / static_cast<double>(bands + 2);
  if (!(lowest >= 0 && step >= 0)) throw InputError("the edges must be frequencies in rising order");
  std::vector<double> bins(bands + 2);
  for (int64_t i = 0; i < bands + 2; ++i) {
    const double hertz = 700 * (std::pow(10, (lowest + static_cast<double>(i) * step) / 2595) - 1);
    bins[i] = std::floor(static_cast<double>(length + 1) * hertz / rate);
  }
  const Tensor edges = call.graph().constant(HostTensor::from_reals({DataType::float32, {bands + 2}}, bins));
  const Tensor bin = cast(positions(call.graph(), {length / 2 + 1, 1}, 0), DataType::float32);
  const Tensor peak = slice(edges, 0, 1, -1);
  const Tensor foot = select(less(bin, peak), slice(edges, 0, 0, -2), slice(edges, 0, 2, bands + 2));
  const Tensor slope = select(equal(foot, peak), 0, maximum((bin - foot) / (peak - foot), 0));
  return cast(select(equal(bin, peak), 1, slope), call.type("output_datatype", DataType::float32));
}

}  // namespace

std::vector<Rule> signal_rules() {
  using C = const Call&;
  return {
      {"BlackmanWindow", [](C c) { return cosine_window(c, 0.42, 0.5, 0.08); }},
      {"DFT", transform},
      {"HammingWindow", hamming_window},
      {"HannWindow", [](C c) { return cosine_window(c, 0.5, 0.5); }},
      {"MelWeightMatrix", mel_weights},
      {"STFT", short_time_transform},
  };
}

}  // namespace ipusim::compiler
