#pragma once

#include <algorithm>
#include <optional>

#include "compiler/graph/primitives.hpp"
#include "compiler/graph/strides.hpp"

namespace ipusim::compiler {

/// An index into `Plan::storages`.
using StorageId = uint32_t;

/// Strided access to the elements of a base tensor, which is taken as flat and row-major.
struct View {
  /// The memory that holds the base, if it has its own.
  std::optional<StorageId> storage;
  /// Otherwise the base is this node: a literal, or itself a view or concatenation of other nodes.
  NodeId node;
  DataType type;
  int64_t offset;
  Shape shape;
  Shape strides;

  /// All of a storage, in order, with the shape of `type`.
  static View of(StorageId storage, const TensorType& type) {
    return {storage, 0, type.type, 0, type.shape, row_major_strides(type.shape)};
  }

  /// Whether the view broadcasts one element along an axis.
  [[nodiscard]] bool repeats(size_t axis) const { return shape[axis] > 1 && strides[axis] == 0; }
  /// Whether it does along any axis.
  [[nodiscard]] bool repeats() const {
    return std::ranges::any_of(all_axes(shape.size()), [this](size_t axis) { return repeats(axis); });
  }
};

}  // namespace ipusim::compiler
