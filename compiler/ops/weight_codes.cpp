#include "compiler/ops/weight_codes.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "compiler/graph/strides.hpp"
#include "compiler/ops/quantized.hpp"
#include "spec/float_bits.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

std::vector<float> finite_floats(const HostTensor& weights) {
  if (!is_float(weights.type().type)) throw InputError("it must hold floats, not {}", name_of(weights.type().type));
  const HostTensor wide = weights.converted(DataType::float32);
  std::vector<float> values(wide.type().elements());
  if (!values.empty()) std::memcpy(values.data(), wide.bytes().data(), wide.bytes().size());
  const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
  if (bad != values.end()) throw InputError("element {} is {}, which cannot be quantised", bad - values.begin(), *bad);
  return values;
}

/// Calls `visit` with the row-major index of each weight and of its scale. Along each axis, `sharers` neighbours have
/// the same scale.
template <typename Visit>
void for_each_scaled(const Shape& shape, const Shape& sharers, const Shape& scales, const Visit& visit) {
  const Shape strides = row_major_strides(scales);
  const int64_t length = shape.back();
  const int64_t run = sharers.back();
  for (int64_t start = 0, count = element_count(shape); start < count; start += length) {
    int64_t scale = 0;
    int64_t rest = start / length;
    for (size_t axis = shape.size() - 1; axis-- > 0; rest /= shape[axis])
      scale += rest % shape[axis] / sharers[axis] * strides[axis];
    for (int64_t first = 0; first < length; first += run, ++scale) {
      for (int64_t i = first; i < std::min(first + run, length); ++i) visit(start + i, scale);
    }
  }
}

/// Whether float16 holds the largest scale, and those down to a sixteenth of it, with its full precision.
bool suit_float16(const std::vector<float>& scales) {
  const NumberFormat& half = format_of(DataType::float16);
  const float largest = std::ranges::max(scales);
  return largest <= half.largest() && largest >= 16 * half.smallest_normal();
}

}  // namespace

WeightCodes integer_codes(const HostTensor& weights, DataType type, const Shape& summed) {
  if (type != DataType::int8 && type != DataType::int4)
    throw InputError("weights can be quantised to int8 or int4, not {}", name_of(type));
  const Shape& shape = weights.shape();
  const auto is_axis = [&](int64_t axis) { return axis >= 0 && axis < std::ssize(shape); };
  if (summed.empty() || !std::ranges::all_of(summed, is_axis) || weights.type().elements() == 0)
    throw InputError("weights of {} cannot be summed along the axes {}", to_string(shape), to_string(summed));

  WeightCodes result{.packed = type == DataType::int4};
  Shape sharers(shape.size(), 1);
  if (result.packed && shape[summed[0]] >= int4_group) {
    sharers[summed[0]] = result.group = int4_group;
  } else {
    for (const int64_t axis : summed) sharers[axis] = shape[axis];
  }
  Shape scales_shape = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) scales_shape[axis] = ceil_div(shape[axis], sharers[axis]);

  if (weights.is_absent()) {
    Shape codes = shape;
    codes[summed[0]] = ceil_div(shape[summed[0]], result.packed ? 2 : 1);
    result.codes = HostTensor::absent({DataType::int8, codes});
    // The scales of int4 are float16 unless their values do not suit that.
    result.scales = HostTensor::absent({result.packed ? DataType::float16 : DataType::float32, scales_shape});
    return result;
  }

  const std::vector<float> values = finite_floats(weights);
  std::vector<float> scales(element_count(scales_shape));
  for_each_scaled(shape, sharers, scales_shape,
                  [&](int64_t i, int64_t scale) { scales[scale] = std::max(scales[scale], std::abs(values[i])); });
  const auto top = static_cast<float>(format_of(type).largest());
  for (float& scale : scales) scale /= top;
  std::vector<int8_t> codes(values.size());
  for_each_scaled(shape, sharers, scales_shape, [&](int64_t i, int64_t scale) {
    if (scales[scale] > 0) codes[i] = static_cast<int8_t>(std::clamp(std::rint(values[i] / scales[scale]), -top, top));
  });

  const bool halves = result.packed && suit_float16(scales);
  result.scales = HostTensor({DataType::float32, scales_shape}, Blob::owning(std::move(scales)));
  if (halves) result.scales = result.scales.converted(DataType::float16);
  result.codes = HostTensor({DataType::int8, shape}, Blob::owning(std::move(codes)));
  if (result.packed) result.codes = packed_int4(result.codes, summed[0]);
  return result;
}

WeightCodes fp8_codes(const HostTensor& weights) {
  const std::vector<float> values = finite_floats(weights);
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::abs(value));
  const double scale = fp8_scale(largest);
  const NumberFormat& format = format_of(DataType::float8_e4m3);
  std::vector<uint8_t> codes(values.size());
  for (size_t i = 0; i < codes.size(); ++i)
    codes[i] = static_cast<uint8_t>(encode_float(format, static_cast<float>(values[i] / scale)));
  return {{{format.type, weights.shape()}, Blob::owning(std::move(codes))},
          HostTensor::filled({DataType::float32, {}}, scale)};
}

double fp8_scale(double largest) {
  if (largest == 0) return 1;
  // The matrix unit applies the product of two scales, so neither may be extremely small.
  constexpr double least_exponent = -32;
  return std::exp2(
      std::max(std::ceil(std::log2(largest / format_of(DataType::float8_e4m3).largest())), least_exponent));
}

}  // namespace ipusim::compiler
