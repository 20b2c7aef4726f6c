#include "compiler/ops/resampling.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/ops/axes.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/math.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

using Kind = Filter::Kind;
using Border = Filter::Border;

int64_t radius_of(const Filter& filter) { return filter.kind == Kind::cubic ? 2 : 1; }

/// Keys' cubic at a distance within 1, and from 1 to 2, for numbers and for tensors.
template <typename Number>
Number near_cubic(Number d, double a) {
  return ((a + 2) * d - (a + 3)) * d * d + 1;
}
template <typename Number>
Number far_cubic(Number d, double a) {
  return a * (d - 1) * (d - 2) * (d - 2);
}

double weight_at(double distance, const Filter& filter) {
  if (distance >= static_cast<double>(radius_of(filter))) return 0;
  if (filter.kind == Kind::linear) return 1 - distance;
  return distance <= 1 ? near_cubic(distance, filter.cubic) : far_cubic(distance, filter.cubic);
}

/// Elements that each come equally often, in order, are a view.
Tensor take(Tensor x, int64_t axis, const std::vector<int64_t>& indices) {
  const int64_t count = std::ssize(indices);
  const int64_t copies = count / extent_of(x, axis);
  bool stretches = copies > 0 && count == copies * extent_of(x, axis);
  for (int64_t i = 0; stretches && i < count; ++i) stretches = indices[i] == i / copies;
  if (stretches) return stretched(x, axis, copies);
  return gather(x, x.graph().constant(HostTensor::from_integers({DataType::int32, {count}}, indices)), axis);
}

/// Zero times an infinity is NaN, so the taps of output `i` that have no weight read the element of the heaviest one,
/// and share its weight. Both tables are by tap, then by output.
void share_weight(std::vector<std::vector<int64_t>>& indices, std::vector<double>& weights, int64_t i) {
  const auto weight_of = [&](size_t tap) -> double& { return weights[tap * indices[0].size() + i]; };
  size_t heaviest = 0;
  int idle = 0;
  for (size_t tap = 0; tap < indices.size(); ++tap) {
    if (weight_of(tap) > weight_of(heaviest)) heaviest = tap;
    if (weight_of(tap) == 0) ++idle;
  }
  if (idle == 0) return;
  // Dividing by a power of two rounds nothing.
  const double share = weight_of(heaviest) / std::bit_ceil(idle + 1U);
  for (size_t tap = 0; tap < indices.size(); ++tap) {
    if (weight_of(tap) != 0) continue;
    indices[tap][i] = indices[heaviest][i];
    weight_of(tap) = share;
    weight_of(heaviest) -= share;
  }
}

/// One axis of a run-time sample, as [taps, points...].
struct Taps {
  Tensor indices, weights;
};

Taps taps_at(Tensor coordinate, int64_t extent, const Filter& filter) {
  Graph& graph = coordinate.graph();
  const auto last = static_cast<double>(extent - 1);
  const Tensor centre = unsqueeze(coordinate, {0});
  Tensor places = apply(ScalarOp::round, {centre});
  Tensor weights = graph.filled(centre.type(), 1);
  if (filter.kind != Kind::nearest) {
    const Tensor tap = positions(graph, joined({{2 * radius_of(filter)}, coordinate.shape()}), 0);
    places = apply(ScalarOp::floor, {centre}) + cast(tap - static_cast<double>(radius_of(filter) - 1), centre.dtype());
    const Tensor d = absolute(places - centre);
    weights = filter.kind == Kind::linear
                  ? 1 - d
                  : select(less_equal(d, 1), near_cubic(d, filter.cubic), far_cubic(d, filter.cubic));
  }
  if (filter.border == Border::zeros) {
    weights = select(logical_and(less_equal(0, places), less_equal(places, last)), weights, 0);
  } else if (filter.border != Border::edge && extent > 1) {
    const double turn = filter.border == Border::reflected ? 2 * last : 2 * last + 1;
    const double period = filter.border == Border::reflected ? turn : turn + 1;
    const Tensor phase = places - apply(ScalarOp::floor, {places / period}) * period;
    places = minimum(phase, turn - phase);
  }
  return {clamp(cast(places, DataType::int32), 0, last), weights};
}

}  // namespace

Tensor resample(Tensor x, int64_t axis, const std::vector<double>& coordinates, const Filter& filter, double width) {
  constexpr double most_weights = 1 << 24;
  constexpr double most_taps = 1 << 14;
  const int64_t extent = extent_of(x, axis);
  const int64_t count = std::ssize(coordinates);
  if (count == 0) return slice(x, axis, 0, 0);
  if (extent == 0) throw InputError("axis {} is empty, so it cannot be resampled", axis);
  if (!std::ranges::all_of(coordinates, [](double at) { return std::abs(at) < static_cast<double>(max_elements); }))
    throw InputError("a coordinate to resample at is not a number, or is far out of range");
  const auto inside = [&](int64_t index) { return std::clamp<int64_t>(index, 0, extent - 1); };
  const auto is_element = [&](double at) { return at == static_cast<double>(inside(std::llrint(at))); };
  if (filter.kind == Kind::nearest || (width == 1 && std::ranges::all_of(coordinates, is_element))) {
    std::vector<int64_t> indices(count);
    std::ranges::transform(coordinates, indices.begin(), [&](double at) { return inside(std::llrint(at)); });
    return take(x, axis, indices);
  }

  const double reach = static_cast<double>(radius_of(filter)) * width;
  if (!(width >= 1 && 2 * reach <= most_taps && 2 * reach * static_cast<double>(count) <= most_weights))
    throw InputError("resampling an axis may take {} weights, and {} for one element", most_weights, most_taps);
  const auto taps = static_cast<int64_t>(std::ceil(2 * reach));
  std::vector<std::vector<int64_t>> indices(taps, std::vector<int64_t>(count));
  std::vector<double> weights(taps * count);
  for (int64_t i = 0; i < count; ++i) {
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t index = std::llrint(std::floor(coordinates[i] - reach)) + 1 + tap;
      const double weight = weight_at(std::abs(static_cast<double>(index) - coordinates[i]) / width, filter);
      const bool is_outside = index != inside(index);
      indices[tap][i] = inside(index);
      weights[tap * count + i] = is_outside && filter.border != Border::edge ? 0 : weight;
      total += is_outside && filter.border == Border::excluded ? 0 : weight;
    }
    for (int64_t tap = 0; tap < taps && total != 0; ++tap) weights[tap * count + i] /= total;
    share_weight(indices, weights, i);
  }
  const Tensor table = x.graph().constant(HostTensor::from_reals({DataType::float32, {taps, count}}, weights));
  return in_single_precision(x, [&](Tensor wide) {
    // Each term takes operations of its own, so the taps of a wide filter go several at a time.
    constexpr int64_t most_terms = 128;
    const int64_t together = ceil_div(taps, most_terms);
    const auto along = static_cast<int64_t>(checked_axis(axis, x.rank()));
    Tensor sum;
    for (int64_t first = 0; first < taps; first += together) {
      const int64_t last = std::min(first + together, taps);
      std::vector<int64_t> places;
      for (int64_t tap = first; tap < last; ++tap)
        places.insert(places.end(), indices[tap].begin(), indices[tap].end());
      const Tensor values = take(wide, axis, places);
      const Tensor weight = lined_up(flatten(slice(table, 0, first, last)), axis, x.rank());
      if (together == 1) {
        sum = sum ? multiply_add(values, weight, sum) : values * weight;
        continue;
      }
      const Shape by_tap = joined({part_of(x.shape(), 0, along), {last - first, count}, part_of(x.shape(), along + 1)});
      const Tensor term = squeeze(reduce(reshape(values * weight, by_tap), ScalarOp::add, {along}), {along});
      sum = sum ? sum + term : term;
    }
    return sum;
  });
}

Tensor sample_terms(Tensor x, Tensor images, const Tensors& coordinates, const Filter& filter) {
  if (x.rank() != coordinates.size() + 2 || x.rank() < 3)
    throw InputError("points with {} coordinates do not fit images of {}", coordinates.size(), to_string(x.shape()));
  Shape points = images.shape();
  for (const Tensor& coordinate : coordinates) points = broadcast_shapes(points, coordinate.shape());
  const auto aligned = [&](Tensor part) {
    return reshape(part, joined({Shape(points.size() - part.rank(), 1), part.shape()}));
  };
  // Looking the images up reports one that is out of range.
  Tensor rows = unsqueeze(aligned(gather(positions(x.graph(), {x.shape()[0]}, 0), images)), {0});
  Tensor weights = x.graph().filled(TensorType{DataType::float32, rows.shape()}, 1);
  const auto merged = [](Tensor pairs) {
    return reshape(pairs, joined({{pairs.shape()[0] * pairs.shape()[1]}, part_of(pairs.shape(), 2)}));
  };
  for (size_t i = 0; i < coordinates.size(); ++i) {
    const int64_t extent = x.shape()[2 + i];
    const Taps taps = taps_at(aligned(coordinates[i]), extent, filter);
    rows = merged(unsqueeze(rows, {1}) * static_cast<double>(extent) + taps.indices);
    weights = merged(unsqueeze(weights, {1}) * taps.weights);
  }
  const int64_t pixels = x.shape()[0] * element_count(part_of(x.shape(), 2));
  const Tensor values = gather(reshape(move_axis(x, 1, -1), {pixels, x.shape()[1]}), rows);
  weights = unsqueeze(weights, {-1});
  // Zero times an infinity is NaN, so a tap without weight drops such a value. Gradients need the finite ones.
  const Tensor counts = apply(ScalarOp::bit_or, {not_equal(weights, 0), less(absolute(values), HUGE_VAL)});
  return select(counts, values, 0) * weights;
}

}  // namespace ipusim::compiler
