#include "runtime/tensor/tensor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "spec/format_storage.hpp"
#include "support/error.hpp"

namespace ipusim {
namespace {

int64_t truncated(double value) {
  if (std::abs(value) < 0x1p63) return static_cast<int64_t>(value);
  if (std::isnan(value)) return 0;
  return value < 0 ? std::numeric_limits<int64_t>::min() : std::numeric_limits<int64_t>::max();
}

template <typename To, typename From>
To cast(From value) {
  if constexpr (std::is_same_v<To, Nibble>) {
    return Nibble(cast<int64_t>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_integral_v<From>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_integral_v<To>) {
    return static_cast<To>(truncated(static_cast<double>(value)));
  } else {
    return static_cast<To>(static_cast<double>(value));
  }
}

template <typename Value>
Value element(const HostTensor& tensor, int64_t index) {
  return with_storage(tensor.type().type, [&](auto stored) {
    std::memcpy(&stored, tensor.bytes().data() + index * sizeof(stored), sizeof(stored));
    return cast<Value>(stored);
  });
}

template <typename Value>
std::vector<Value> elements(const HostTensor& tensor) {
  // An absent tensor is refused before room is made for its values.
  (void)tensor.data();
  std::vector<Value> values(tensor.type().elements());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = element<Value>(tensor, i);
  return values;
}

template <typename Value>
HostTensor from_values(TensorType type, std::span<const Value> values) {
  Blob data = with_storage(type.type, [&]<typename Stored>(Stored) {
    std::vector<Stored> stored(values.size());
    std::ranges::transform(values, stored.begin(), cast<Stored, Value>);
    return Blob::owning(std::move(stored));
  });
  return {std::move(type), std::move(data)};
}

/// Calls `copy(strided byte offset, dense byte offset, bytes)` for each contiguous run.
template <typename Copy>
void for_each_run(Shape strides, Shape extents, int64_t size, Copy copy) {
  if (element_count(extents) == 0) return;
  int64_t run = 1;
  for (; !extents.empty() && (strides.back() == run || extents.back() == 1); extents.pop_back(), strides.pop_back()) {
    run *= extents.back();
  }
  if (extents.empty()) return copy(0, 0, run * size);
  const int64_t count = extents.back();
  const int64_t step = strides.back() * size;
  extents.back() = 1;
  Shape index(extents.size(), 0);
  int64_t dense = 0;
  do {
    const int64_t start = offset_of(index, strides) * size;
    if (run * size == 4) {
      for (int64_t i = 0; i < count; ++i, dense += 4) copy(start + i * step, dense, 4);
    } else {
      for (int64_t i = 0; i < count; ++i, dense += run * size) copy(start + i * step, dense, run * size);
    }
  } while (next_index(index, extents));
}

}  // namespace

void check_shape(const Shape& shape) {
  if (shape.size() > max_rank) throw InputError("a tensor has {} axes; the limit is {}", shape.size(), max_rank);
  int64_t elements = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) throw InputError("the shape {} has a negative extent", to_string(shape));
    if (extent > max_elements / elements) {
      throw InputError("the shape {} is beyond the limit of {} elements", to_string(shape), max_elements);
    }
    elements *= std::max<int64_t>(extent, 1);
  }
}

std::string to_string(const Shape& shape) {
  return shape.empty() ? "scalar" : fmt::format("{}", fmt::join(shape, "x"));
}

std::string_view name_of(DataType type) { return format_of(type).name; }

std::string to_string(const TensorType& type) {
  return fmt::format("{} {}", name_of(type.type), to_string(type.shape));
}

HostTensor::HostTensor(TensorType type, Blob data) : type_(std::move(type)), data_(std::move(data)) {
  check_shape(type_.shape);
  if (std::cmp_not_equal(data_.size(), type_.bytes())) {
    throw InputError("{} takes {} bytes, but there are {}", to_string(type_), type_.bytes(), data_.size());
  }
}

HostTensor HostTensor::from_reals(TensorType type, std::span<const double> values) {
  return from_values(std::move(type), values);
}

HostTensor HostTensor::from_integers(TensorType type, std::span<const int64_t> values) {
  return from_values(std::move(type), values);
}

HostTensor HostTensor::filled(const TensorType& type, double value) {
  check_shape(type.shape);
  return {type, with_storage(type.type, [&]<typename Stored>(Stored) {
            return Blob::owning(std::vector<Stored>(type.elements(), cast<Stored>(value)));
          })};
}

HostTensor HostTensor::absent(TensorType type) {
  check_shape(type.shape);
  if (type.elements() == 0) return {std::move(type), {}};
  HostTensor tensor;
  tensor.type_ = std::move(type);
  tensor.data_ = Blob::owning(std::vector<std::byte>(1));
  tensor.is_absent_ = true;
  return tensor;
}

void HostTensor::refuse_values() const {
  throw InputError("this needs the values of a tensor of {}, which has none", to_string(type_));
}

HostTensor HostTensor::front_as(Shape shape) const {
  TensorType type{type_.type, std::move(shape)};
  return is_absent_ ? absent(type) : HostTensor(type, data_.part(0, type.bytes()));
}

double HostTensor::real(int64_t index) const { return element<double>(*this, index); }
int64_t HostTensor::integer(int64_t index) const { return element<int64_t>(*this, index); }
std::vector<double> HostTensor::reals() const { return elements<double>(*this); }
std::vector<int64_t> HostTensor::integers() const { return elements<int64_t>(*this); }

HostTensor HostTensor::converted(DataType type) const {
  if (type == type_.type) return *this;
  if (is_absent_) return absent({type, shape()});
  const auto does_not_fit = [&](int64_t index, auto value) {
    return InputError("element {} is {}, which does not fit in {}", index, value, name_of(type));
  };
  if (is_float(type) || is_float(type_.type)) {
    std::vector<double> values = reals();
    for (double& value : values) {
      if (type == DataType::float32 && std::abs(value) == std::numeric_limits<double>::max())
        value = std::copysign(std::numeric_limits<float>::max(), value);
    }
    HostTensor result = from_reals({type, shape()}, values);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      if (std::isfinite(values[i]) && !std::isfinite(result.real(i))) throw does_not_fit(i, values[i]);
    }
    return result;
  }
  const std::vector<int64_t> values = integers();
  HostTensor result = from_integers({type, shape()}, values);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (result.integer(i) != values[i]) throw does_not_fit(i, values[i]);
  }
  return result;
}

HostTensor HostTensor::narrowed_to(const TensorType& expected, std::string_view what) const {
  if (shape() != expected.shape) {
    throw InputError("{} has the shape {}, but must have {}", what, to_string(shape()), to_string(expected.shape));
  }
  if (narrowed(type_.type) != narrowed(expected.type)) {
    throw InputError("{} has the type {}, but must have {}", what, name_of(type_.type), name_of(expected.type));
  }
  try {
    // The device would take any int8 for an int4.
    return (expected.type == DataType::int4 ? converted(expected.type) : *this).converted(narrowed(expected.type));
  } catch (const InputError& error) {
    throw InputError("{}: {}", what, error.what());
  }
}

void pack_strided(const std::byte* strided, const Shape& strides, const Shape& extents, int64_t size,
                  std::byte* dense) {
  for_each_run(strides, extents, size,
               [=](int64_t from, int64_t to, size_t bytes) { std::memcpy(dense + to, strided + from, bytes); });
}

void unpack_strided(const std::byte* dense, const Shape& strides, const Shape& extents, int64_t size,
                    std::byte* strided) {
  for_each_run(strides, extents, size,
               [=](int64_t to, int64_t from, size_t bytes) { std::memcpy(strided + to, dense + from, bytes); });
}

}  // namespace ipusim
