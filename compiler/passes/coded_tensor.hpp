#pragma once

// Finds the stored codes behind a tensor of floats, through the views that lie between.

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// A tensor whose numbers are (codes - zero_points) * scales. All three have its rank and the order of its axes.
struct CodedTensor {
  Tensor codes;
  /// Each may be missing.
  Tensor zero_points;
  Tensor scales;
  /// Along this axis the codes are packed, or the others serve groups. Without it, all three have the tensor's shape.
  std::optional<size_t> axis;
  bool packed = false;
  int64_t group = 0;

  /// Sees through a Dequantize, through a conversion of bytes or bfloat16 that are `stored`, with or without a product
  /// with a broadcast scale, and through views and padding with zeros. It may add views to the graph.
  static std::optional<CodedTensor> behind(Tensor x, const std::function<bool(Tensor)>& stored);

  [[nodiscard]] Coding coding() const {
    return {packed, zero_points || scales ? group : 0, bool(zero_points), bool(scales)};
  }
  /// Those that are there, in the order of a node's inputs.
  [[nodiscard]] Tensors parts() const;
};

/// `x` with extent 1 along the axes on which it repeats one element.
Tensor distinct_elements(Tensor x);

}  // namespace ipusim::compiler
