#pragma once

/// @file
/// Tensor types, and tensors in host memory.

#include <memory>
#include <span>
#include <vector>

#include "runtime/tensor/shape.hpp"
#include "spec/formats.hpp"
#include "support/blob.hpp"

namespace ipusim {

std::string_view name_of(DataType type);

/// The element type and the shape of a tensor.
struct TensorType {
  DataType type = DataType::float32;
  Shape shape;

  [[nodiscard]] int64_t elements() const { return element_count(shape); }
  [[nodiscard]] int64_t bytes() const { return elements() * size_of(type); }
  friend bool operator==(const TensorType&, const TensorType&) = default;
};

/// Returns text such as "float32 1x10".
std::string to_string(const TensorType& type);

/// A dense, row-major, immutable tensor in host memory. Copies share their data.
class HostTensor {
 public:
  HostTensor() : type_{DataType::float32, {0}} {}
  /// Wraps row-major bytes. Throws InputError unless their size is `type.bytes()`.
  HostTensor(TensorType type, Blob data);

  /// Makes a tensor from row-major values, each converted as a cast would. Throws InputError if their number is wrong.
  static HostTensor from_reals(TensorType type, std::span<const double> values);
  /// As `from_reals`, from integers.
  static HostTensor from_integers(TensorType type, std::span<const int64_t> values);
  static HostTensor filled(const TensorType& type, double value);
  /// A tensor that has a type and no values, for timing-only runs. It takes no memory. Whatever asks for its values
  /// throws InputError, and converting it gives another such tensor.
  static HostTensor absent(TensorType type);

  [[nodiscard]] const TensorType& type() const { return type_; }
  [[nodiscard]] const Shape& shape() const { return type_.shape; }
  [[nodiscard]] bool is_absent() const { return is_absent_; }
  /// Returns the elements' storage. Throws InputError for an `absent` tensor.
  [[nodiscard]] const Blob& data() const {
    if (is_absent_) refuse_values();
    return data_;
  }
  [[nodiscard]] std::span<const std::byte> bytes() const { return data().bytes(); }
  /// Copies of a tensor have the same identity, and so do tensors that start at the same bytes.
  [[nodiscard]] const void* identity() const { return data_.bytes().data(); }
  /// Returns the first elements as a tensor of this shape, which may not have more elements than this tensor.
  [[nodiscard]] HostTensor front_as(Shape shape) const;

  /// Returns the element at a flat row-major index, as a double. The index is not checked.
  [[nodiscard]] double real(int64_t index) const;
  /// Returns the element at a flat row-major index, as an integer. Floats are truncated and saturate.
  [[nodiscard]] int64_t integer(int64_t index) const;
  [[nodiscard]] std::vector<double> reals() const;
  [[nodiscard]] std::vector<int64_t> integers() const;

  /// Returns the tensor with another element type. Throws InputError if a value is beyond that type's range, other than
  /// the limits of float64, which become those of float32.
  [[nodiscard]] HostTensor converted(DataType type) const;

  /// The tensor as the device takes it for `expected`, where an integer or float of 32 and of 64 bits count as the
  /// same type. Throws InputError, calling the tensor `what`, if its shape or type is another.
  [[nodiscard]] HostTensor narrowed_to(const TensorType& expected, std::string_view what) const;

 private:
  [[noreturn]] void refuse_values() const;

  TensorType type_;
  /// That of an absent tensor is one byte, which gives it an identity.
  Blob data_;
  bool is_absent_ = false;
};

/// Copies a box of elements from a strided layout to a dense one. Strides are in elements of `size` bytes.
void pack_strided(const std::byte* strided, const Shape& strides, const Shape& extents, int64_t size, std::byte* dense);
/// Copies a box of elements from a dense layout to a strided one: the inverse of `pack_strided`.
void unpack_strided(const std::byte* dense, const Shape& strides, const Shape& extents, int64_t size,
                    std::byte* strided);

}  // namespace ipusim
