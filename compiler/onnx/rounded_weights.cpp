#include "compiler/onnx/rounded_weights.hpp"

#include <cmath>
#include <cstring>

#include "spec/float_bits.hpp"
#include "spec/half.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

/// The data of a tensor may lie anywhere in its file, and so need not be aligned.
float float_at(std::span<const std::byte> bytes, size_t index) {
  float value = 0;
  std::memcpy(&value, &bytes[index * sizeof(value)], sizeof(value));
  return value;
}

/// The least magnitude that rounds to an infinity, which lies half a step above the largest value.
float least_overflow(DataType type) {
  const NumberFormat& format = format_of(type);
  return static_cast<float>(format.largest() + power_of_two(format.max_exponent()) * format.epsilon() / 2);
}

bool overflows(float value, float least) { return std::abs(value) >= least && std::isfinite(value); }

/// A mask is zeros and copies of one number that is negative or huge. Among other values, only huge negative ones
/// count.
bool is_mask(const HostTensor& tensor, float first_beyond, float least) {
  bool one_number = first_beyond < 0 || first_beyond >= least_mask;
  bool all_huge = true;
  for (int64_t i = 0, count = tensor.type().elements(); i < count; ++i) {
    const float value = float_at(tensor.bytes(), i);
    one_number &= value == 0 || value == first_beyond;
    all_huge &= !overflows(value, least) || value <= -least_mask;
  }
  return one_number || all_huge;
}

}  // namespace

bool fits_in(const HostTensor& tensor, DataType type) {
  if (tensor.is_absent()) return true;
  const float least = least_overflow(type);
  for (int64_t i = 0, count = tensor.type().elements(); i < count; ++i) {
    if (overflows(float_at(tensor.bytes(), i), least)) return false;
  }
  return true;
}

HostTensor rounded_weights(const HostTensor& tensor, DataType type, BeyondRange beyond) {
  if (tensor.is_absent()) return tensor.converted(type);
  const NumberFormat& format = format_of(type);
  const float least = least_overflow(type);
  const auto limit = static_cast<float>(beyond == BeyondRange::bounds ? format.largest() : saturated_mask(type));
  const std::span<const std::byte> bytes = tensor.bytes();
  std::vector<uint16_t> patterns(tensor.type().elements());
  bool saturates = beyond == BeyondRange::bounds;
  for (size_t i = 0; i < patterns.size(); ++i) {
    float value = float_at(bytes, i);
    if (overflows(value, least)) [[unlikely]] {
      saturates = saturates || (beyond == BeyondRange::masks && is_mask(tensor, value, least));
      if (!saturates) {
        throw InputError("element {} is {}, which does not fit in {}, whose largest value is {}", i, value, format.name,
                         format.largest());
      }
      value = std::copysign(limit, value);
    }
    patterns[i] = type == DataType::float16 ? float_to_half(value) : static_cast<uint16_t>(encode_float(format, value));
  }
  // Setting the lowest bit of a zero gives the smallest magnitude, with the same sign.
  if (patterns.size() == 1 && decode_float(format, patterns[0]) == 0 && float_at(bytes, 0) != 0) patterns[0] |= 1U;
  return {{type, tensor.shape()}, Blob::owning(std::move(patterns))};
}

}  // namespace ipusim::compiler
