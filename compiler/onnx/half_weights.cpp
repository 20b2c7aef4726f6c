#include "compiler/onnx/half_weights.hpp"

#include <cmath>
#include <cstring>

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

bool overflows_half(float value) {
  constexpr float least_rounded_to_infinity = 65520;
  return std::abs(value) >= least_rounded_to_infinity && std::isfinite(value);
}

/// A mask is zeros and copies of one number that is negative or huge. Among other values, only huge negative ones
/// count.
bool is_mask(const HostTensor& tensor, float first_beyond) {
  bool one_number = first_beyond < 0 || first_beyond >= least_mask;
  bool all_huge = true;
  for (int64_t i = 0, count = tensor.type().elements(); i < count; ++i) {
    const float value = float_at(tensor.bytes(), i);
    one_number &= value == 0 || value == first_beyond;
    all_huge &= !overflows_half(value) || value <= -least_mask;
  }
  return one_number || all_huge;
}

}  // namespace

bool fits_half(const HostTensor& tensor) {
  for (int64_t i = 0, count = tensor.type().elements(); i < count; ++i) {
    if (overflows_half(float_at(tensor.bytes(), i))) return false;
  }
  return true;
}

HostTensor rounded_to_half(const HostTensor& tensor, BeyondHalf beyond) {
  const auto limit = static_cast<float>(beyond == BeyondHalf::bounds ? largest_half : half_mask);
  const std::span<const std::byte> bytes = tensor.bytes();
  std::vector<uint16_t> halves(tensor.type().elements());
  bool saturates = beyond == BeyondHalf::bounds;
  for (size_t i = 0; i < halves.size(); ++i) {
    float value = float_at(bytes, i);
    if (overflows_half(value)) [[unlikely]] {
      saturates = saturates || (beyond == BeyondHalf::masks && is_mask(tensor, value));
      if (!saturates) {
        throw InputError("element {} is {}, which does not fit in float16, whose largest value is {}", i, value,
                         largest_half);
      }
      value = std::copysign(limit, value);
    }
    halves[i] = float_to_half(value);
  }
  // Setting the lowest bit of a zero gives the smallest magnitude, with the same sign.
  if (halves.size() == 1 && half_to_float(halves[0]) == 0 && float_at(bytes, 0) != 0) halves[0] |= 1U;
  return {{DataType::float16, tensor.shape()}, Blob::owning(std::move(halves))};
}

}  // namespace ipusim::compiler
