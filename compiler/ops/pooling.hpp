#pragma once

/// @file
/// Max and average pooling over sliding windows.

#include "compiler/ops/products.hpp"

namespace ipusim::compiler {

/// Returns a tensor in which each element is its own flat row-major index.
Tensor numbered(Graph& graph, const Shape& shape);

/// Windows that slide over the last axes of a tensor, whose extents are `space`.
class Pool {
 public:
  /// With `rounds_up`, a last window may reach beyond the padding, if it starts before the end of the tensor.
  Pool(Shape space, Shape kernel, const WindowGeometry& geometry, bool rounds_up);

  [[nodiscard]] const Shape& space() const { return space_; }

  /// Folds each window with `op`. The padding holds the number `padding`, and where a last window reaches past it, it
  /// finds `beyond`. Sums of narrow floats are float32.
  [[nodiscard]] Tensor fold(Tensor x, ScalarOp op, double padding, double beyond) const;
  /// The mean of each window, in the type of its sum. With `counts_padding`, the padding's zeros count among its
  /// elements.
  [[nodiscard]] Tensor average(Tensor x, bool counts_padding) const;
  /// Returns the first place in each window that holds its maximum `greatest` or a NaN, as a row-major index of the
  /// spatial axes.
  [[nodiscard]] Tensor locate(Tensor x, Tensor greatest) const;
  /// Returns the element of each window at the place that `locate` gave. Only that element gets a gradient.
  [[nodiscard]] Tensor pick(Tensor x, Tensor places) const;

 private:
  [[nodiscard]] Tensor windows_of(Tensor x, double fill) const;

  Shape space_;
  Shape kernel_;
  WindowGeometry window_;
  WindowGeometry overhang_;
};

}  // namespace ipusim::compiler
